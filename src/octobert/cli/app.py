"""The `octobert` command. Each subcommand wraps one Python call, and loads only what it needs."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option, Typer

import octobert
from octobert.cli import corpus, scoring, study, words
from octobert.cli.output import OUTPUT
from octobert.core.errors import InputError, OctobertError

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.info.context_settings = {"help_option_names": ["-h", "--help"]}
for command in (
    study.reproduce,
    study.record,
    study.train,
    study.notebooks,
    study.bench,
    words.predict,
    words.learn,
    corpus.download,
    corpus.inspect,
    corpus.finetune,
    scoring.tests,
    scoring.score,
    scoring.evaluate,
    scoring.compare,
    scoring.leaderboard,
):
    app.command()(command)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. `--json` may come before or after the command."""
    arguments = sorted(sys.argv[1:] if argv is None else argv, key=lambda word: word != "--json")
    atexit.register(gc.freeze)  # or Python spends its last second looking for garbage in torch
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a caption
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="octobert")
    except SystemExit as done:
        return int(done.code or 0)
    except (OctobertError, OSError) as error:
        print(f"octobert: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"octobert {octobert.__version__}")
        raise Exit


@app.callback()
def _start(
    as_json: Annotated[
        bool, Option("--json", help="Print only JSON to standard output, one document on each line")
    ] = False,
    version: Annotated[
        bool, Option("--version", help="Print the version", callback=_print_version)
    ] = False,
) -> None:
    """Train, evaluate and query OctoBERT, the grounded language model of World-to-Words."""
    OUTPUT["json"] = as_json
