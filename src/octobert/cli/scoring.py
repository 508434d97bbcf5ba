"""The commands that score models."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass

from octobert.cli.common import Arguments, add_command, show


def run_score(args: Arguments) -> None:
    from octobert.evaluation.predictions import read_predictions
    from octobert.evaluation.scoring import score_intervals, score_words

    predictions = read_predictions(args.file)
    scores = score_intervals(predictions)
    intervals = dict(zip(scores.index, scores[["low", "high"]].to_numpy().tolist(), strict=True))
    document = {"n": len(predictions), **scores["value"].to_dict(), "intervals": intervals}
    text = f"{len(predictions)} tests, with 95% intervals\n{scores.round(4).to_string()}"
    if args.per_word:
        words = score_words(predictions)
        document["words"] = words.to_dict("index")
        text += f"\n\n{words.round(4).to_string()}"
    show(args, document, text)


def add_commands(commands: Any) -> None:
    command = partial(add_command, commands)
    score = command("score", run_score, "score any model's predictions")
    score.add_argument("file", type=Path, metavar="FILE.jsonl")
    score.add_argument("--per-word", action="store_true", help="add each word's scores")
