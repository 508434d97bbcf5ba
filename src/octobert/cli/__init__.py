"""The `octobert` command. Each subcommand wraps one Python call, and imports only what it needs."""

import argparse
import sys
from collections.abc import Sequence

from octobert import __version__
from octobert.cli import scoring, study, words
from octobert.errors import InputError, OctobertError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="octobert", description="A companion to World-to-Words.")
    parser.add_argument("--json", action="store_true", help="print only JSON, a document a line")
    parser.add_argument("--version", action="version", version=f"octobert {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (study, scoring, words):
        group.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        args.action(args)
    except (OctobertError, OSError) as error:
        print(f"octobert: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
