"""The commands that score models, and those of the frozen benchmarks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octobert.cli.common import Arguments, add_command, add_device, as_text, open_model, show
from octobert.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from octobert.metrics.predictions import Prediction

MAIN = ["n", "hr@1", "log_ppl", "iou_all", "acc_all", "g_hr@1_all", "log_g_ppl_all"]


def _document(tests: int, scores: "pd.DataFrame") -> dict[str, Any]:
    intervals = dict(zip(scores.index, scores[["low", "high"]].to_numpy().tolist(), strict=True))
    return {"n": tests, **scores["value"].to_dict(), "intervals": intervals}


def _scored(
    predictions: Sequence["Prediction"], per_word: bool = False, split: str = ""
) -> tuple[dict[str, Any], str]:
    from octobert.metrics.scores import score_intervals, score_words

    scores = score_intervals(predictions)
    document = ({"split": split} if split else {}) | _document(len(predictions), scores)
    text = f"{len(predictions)} {split} tests, with 95% intervals\n".replace("  ", " ")
    text += as_text(scores)
    if per_word:
        words = score_words(predictions)
        document["words"] = words.to_dict("index")
        text += f"\n\n{as_text(words.filter(MAIN))}\n(--json gives every metric)"
    return document, text


def run_score(args: Arguments) -> None:
    if bool(args.benchmark) != bool(args.data):
        raise InputError("--benchmark and --data go together")
    if args.benchmark:
        from octobert.data.benchmarks import load_benchmark
        from octobert.metrics.answers import read_answers

        tests = load_benchmark(args.benchmark).tests(args.data, photographs=False)
        splits = read_answers(args.file, tests)
    else:
        from octobert.metrics.predictions import read_predictions

        splits = {"": read_predictions(args.file)}
    for split, predictions in splits.items():
        show(args, *_scored(predictions, args.per_word, split))


def run_tests(args: Arguments) -> None:
    from octobert.benchmark import export_tests

    show(args, {"file": args.out, **export_tests(args.benchmark, args.data, args.out)})


def run_evaluate(args: Arguments) -> None:
    import pandas as pd

    from octobert.benchmark import evaluate

    answers, controls = evaluate(open_model(args), args.benchmark, args.data, args.out, args.cache)
    for split, predictions in answers.items():
        document, text = _scored(predictions, args.per_word, split)
        beside = {name: _scored(own[split])[0] for name, own in controls.items()}
        table = pd.DataFrame.from_dict({"model": document} | beside, "index").filter(MAIN)
        show(args, document | {"controls": beside}, f"{text}\n\n{as_text(table)}\n")


def run_compare(args: Arguments) -> None:
    from octobert.benchmark import OVERALL, compare, load_answers

    differences = compare(*load_answers(args.benchmark, args.data, args.first, args.second))
    for split, table in differences.groupby("split"):
        own = {word: part.droplevel([0, 1]) for word, part in table.groupby("word")}
        words = {word: _document(int(part["n"].iloc[0]), part) for word, part in own.items()}
        metric = next(name for name in MAIN[-2::-1] if name in own[OVERALL].index)
        by_word = table.xs((split, metric), level=["split", "metric"]).drop(OVERALL)
        text = f"{split} words: the first less the second, with paired 95% intervals\n"
        text += f"{as_text(own[OVERALL])}\n\n{metric} by word (--json gives every metric)\n"
        document = {"split": split} | words.pop(OVERALL) | {"words": words}
        show(args, document, f"{text}{as_text(by_word)}\n")


def run_leaderboard(args: Arguments) -> None:
    from octobert.benchmark import leaderboard

    table = leaderboard(args.benchmark, args.data, args.files)
    show(args, {"rows": table.to_dict("records")}, as_text(table.set_index("Answers")))


def add_commands(commands: Any) -> None:
    command = partial(add_command, commands)
    tests = command("tests", run_tests, "write a benchmark's tests, for any model to take")
    tests.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    score = command("score", run_score, "score any model's predictions, or answers to a benchmark")
    score.add_argument("file", type=Path, metavar="FILE.jsonl")
    evaluate = command("evaluate", run_evaluate, "score one of our models on a benchmark")
    evaluate.add_argument("--model", help="a file, a folder or a hub name (the shipped model)")
    evaluate.add_argument("--boxes", choices=("paper", "suppressed"), help="(the model's own rule)")
    evaluate.add_argument("--out", type=Path, metavar="FILE.jsonl", help="for its answers")
    add_device(evaluate)
    evaluate.add_argument("--cache", type=Path, metavar="DIR", help="(runs/BENCHMARK/cache)")
    compare = command("compare", run_compare, "paired differences of two files of answers")
    compare.add_argument("first", type=Path, metavar="A.jsonl")
    compare.add_argument("second", type=Path, metavar="B.jsonl")
    board = command("leaderboard", run_leaderboard, "rank some files of answers")
    board.add_argument("files", type=Path, nargs="+", metavar="FILE.jsonl")
    for own in (score, evaluate):
        own.add_argument("--per-word", action="store_true", help="add each word's scores")
    for own in (tests, score, evaluate, compare, board):
        needed = own is not score
        own.add_argument("--benchmark", required=needed, help="gova-mini or gova-full")
        own.add_argument(
            "--data", type=Path, required=needed, metavar="DIR", help="Flickr30K Entities"
        )
