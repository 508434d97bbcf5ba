"""The commands that evaluate models and score their predictions."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import octobert
from octobert.cli.options import Benchmark, Boxes, Data, Device, Flickr, Model, PerWord, open_model
from octobert.cli.output import MAIN, as_text, describe_scores, scores_as_json, show
from octobert.core.errors import InputError


def tests(benchmark: Benchmark, data: Flickr, out: Annotated[Path, Option()]) -> None:
    """Write a benchmark's tests as JSON Lines, for any model to take."""
    show({"file": out, **octobert.benchmark.export_tests(benchmark, data, out)})


def score(
    file: Path, benchmark: Benchmark = "", data: Data = None, per_word: PerWord = False
) -> None:
    """Score any model's predictions, or its answers to a benchmark."""
    if bool(benchmark) != bool(data):
        raise InputError("--benchmark and --data go together")
    if data:
        (splits,) = octobert.benchmark.load_answers(benchmark, data, file)
    else:
        splits = {"": octobert.read_predictions(file)}
    for split, predictions in splits.items():
        show(*describe_scores(predictions, split, per_word))


def evaluate(
    data: Annotated[Path, Option(help="Flickr30K Entities for a benchmark, or else any corpus")],
    benchmark: Benchmark = "",
    model: Model = None,
    producer: Annotated[str | None, Option(help="A released model that names the word")] = None,
    localiser: Annotated[str | None, Option(help="A released zero-shot detector")] = None,
    limit: Annotated[int | None, Option(help="Try only so many tests")] = None,
    boxes: Boxes = None,
    device: Device = None,
    per_word: PerWord = False,
    out: Annotated[Path | None, Option(help="A JSON Lines file for its answers")] = None,
    cache: Annotated[Path | None, Option(help="[default: runs/BENCHMARK/cache]")] = None,
) -> None:
    """Score a model on a benchmark, or on a corpus's held-out photographs."""
    import pandas as pd

    place, controls = (benchmark, data, out, cache, limit), dict[str, Any]()
    if (producer or localiser) and (model or boxes):
        raise InputError("--model and --boxes are for our models, and not for released ones")
    if producer or localiser:
        answers = octobert.benchmark.evaluate_released(
            producer, localiser, *place, device or "auto"
        )
    else:
        answers, controls = octobert.benchmark.evaluate(open_model(model, device, boxes), *place)
    reasons = ["it is of a subset of the tests"] * bool(limit)
    reasons += ["the localiser was told the right word"] * bool(localiser and not producer)
    note = {"note": f"No benchmark score: {', and '.join(reasons)}."} if reasons else {}
    for split, predictions in answers.items():
        document, text = describe_scores(predictions, split, per_word or not benchmark)
        beside = {name: describe_scores(c[split])[0] for name, c in controls.items() if split in c}
        table = pd.DataFrame.from_dict({"model": document} | beside, "index").filter(MAIN)
        text = "\n\n".join([text, as_text(table), *note.values()])
        show(document | {"controls": beside} | note, f"{text}\n")


def compare(first: Path, second: Path, benchmark: Benchmark, data: Flickr) -> None:
    """Give the paired differences of two files of answers."""
    from octobert.benchmark import OVERALL, compare, load_answers

    for split, table in compare(*load_answers(benchmark, data, first, second)).groupby("split"):
        parts = {word: part.droplevel([0, 1]) for word, part in table.groupby("word")}
        words = {word: scores_as_json(int(part["n"].iloc[0]), part) for word, part in parts.items()}
        metric = next(name for name in MAIN[-2::-1] if name in parts[OVERALL].index)
        by_word = table.xs((split, metric), level=["split", "metric"]).drop(OVERALL)
        text = f"{split} words: the first less the second, with paired 95% intervals\n"
        text += f"{as_text(parts[OVERALL])}\n\n{metric} by word (--json gives every metric)\n"
        show(
            {"split": split} | words.pop(OVERALL) | {"words": words}, f"{text}{as_text(by_word)}\n"
        )


def leaderboard(files: list[Path], benchmark: Benchmark, data: Flickr) -> None:
    """Rank some files of answers."""
    table = octobert.benchmark.leaderboard(benchmark, data, files)
    show({"rows": table.to_dict("records")}, as_text(table.set_index("Answers")))
