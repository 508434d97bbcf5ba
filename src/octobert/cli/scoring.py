"""The commands that evaluate models and score their predictions."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import octobert
from octobert.cli.options import Benchmark, Boxes, Data, Device, Flickr, Model, PerWord, open_model
from octobert.cli.output import MAIN, as_text, describe_scores, scores_as_json, show
from octobert.core.errors import InputError

AnswersFile = Annotated[Path, Argument(help="A JSON Lines file of answers")]
PROTOCOL_NAMES = {"any": "any box", "merged": "merged boxes"}


def tests(
    benchmark: Benchmark,
    data: Flickr,
    out: Annotated[Path, Option(help="The JSON Lines file to write")],
) -> None:
    """Write a benchmark's test examples, for any model to answer."""
    show({"file": out, **octobert.benchmark.export_tests(benchmark, data, out)})


def score(
    file: AnswersFile, benchmark: Benchmark = "", data: Data = None, per_word: PerWord = False
) -> None:
    """Score a file of predictions, or of answers to a benchmark."""
    if bool(benchmark) != bool(data):
        raise InputError("Give both --benchmark and --data, or neither")
    if data:
        (splits,) = octobert.benchmark.load_answers(benchmark, data, file)
    else:
        splits = {"": octobert.read_predictions(file)}
    for split, predictions in splits.items():
        show(*describe_scores(predictions, split, per_word))


def evaluate(
    data: Annotated[
        Path, Option(help="A corpus. With --benchmark, a folder of Flickr30K Entities.")
    ],
    benchmark: Benchmark = "",
    task: Annotated[
        Literal["gova", "grounding"],
        Option(help="gova: predict and locate a masked word. grounding: locate every phrase."),
    ] = "gova",
    protocol: Annotated[
        Literal["any", "merged"] | None,
        Option(
            help="For grounding, whether a prediction must match any of a phrase's gold boxes, or "
            "the box that encloses them all [default: any]"
        ),
    ] = None,
    model: Model = None,
    producer: Annotated[
        str | None, Option(help="A released model that predicts the word: a hub name or a folder")
    ] = None,
    localiser: Annotated[
        str | None, Option(help="A released grounding model: a hub name or a folder")
    ] = None,
    limit: Annotated[int | None, Option(help="Evaluate a sample of this many examples")] = None,
    boxes: Boxes = None,
    device: Device = None,
    per_word: PerWord = False,
    out: Annotated[Path | None, Option(help="A JSON Lines file for the model's answers")] = None,
    cache: Annotated[
        Path | None, Option(help="A folder for reusable results [default: runs/BENCHMARK/cache]")
    ] = None,
) -> None:
    """Evaluate a model on a benchmark, or on your own corpus."""
    if (producer or localiser) and (model or boxes):
        raise InputError("--model and --boxes cannot be combined with --producer or --localiser")
    if task == "grounding" and (producer or per_word):
        raise InputError("--task grounding masks no word, so it takes no --producer or --per-word")
    if task != "grounding" and protocol:
        raise InputError("--protocol applies only to --task grounding")

    source = benchmark, data, out, cache, limit
    caveats = ["only a sample of the examples was evaluated"] if limit else []
    if task == "grounding":
        grounder = localiser or open_model(model, device, boxes)
        options = device or "auto", protocol or "any"
        predictions = octobert.benchmark.evaluate_grounding(grounder, *source, *options)
        _show_recall(predictions, protocol or "any", _note(caveats))
        return

    controls: dict[str, Any] = {}
    if producer or localiser:
        answers = octobert.benchmark.evaluate_released(
            producer, localiser, *source, device or "auto"
        )
    else:
        answers, controls = octobert.benchmark.evaluate(open_model(model, device, boxes), *source)
    if localiser and not producer:
        caveats.append("the grounding model was told the right word")
    _show_gova(answers, controls, per_word or not benchmark, _note(caveats))


def _note(caveats: list[str]) -> dict[str, str]:
    return {"note": f"This is not a benchmark score: {', and '.join(caveats)}."} if caveats else {}


def _show_gova(answers: Any, controls: Any, per_word: bool, note: dict[str, str]) -> None:
    import pandas as pd

    for split, predictions in answers.items():
        document, text = describe_scores(predictions, split, per_word)
        of_controls = {
            name: describe_scores(control[split])[0]
            for name, control in controls.items()
            if split in control
        }
        table = pd.DataFrame.from_dict({"model": document} | of_controls, "index").filter(MAIN)
        text = "\n\n".join([text, as_text(table), *note.values()])
        show(document | {"controls": of_controls} | note, f"{text}\n")


def _show_recall(predictions: Any, protocol: Any, note: dict[str, str]) -> None:
    scores = octobert.benchmark.recall_intervals(predictions, protocol)
    document = {"task": "grounding", "protocol": protocol}
    heading = (
        f"n = {len(predictions):,} phrases ({PROTOCOL_NAMES[protocol]} protocol), "
        "with 95% confidence intervals"
    )
    text = "\n".join([heading, as_text(scores), *note.values()])
    show(document | scores_as_json(len(predictions), scores) | note, text)


def compare(first: AnswersFile, second: AnswersFile, benchmark: Benchmark, data: Flickr) -> None:
    """Compare two files of answers, with paired confidence intervals."""
    from octobert.benchmark import OVERALL, compare, load_answers

    for split, table in compare(*load_answers(benchmark, data, first, second)).groupby("split"):
        parts = {word: part.droplevel([0, 1]) for word, part in table.groupby("word")}
        words = {word: scores_as_json(int(part["n"].iloc[0]), part) for word, part in parts.items()}
        metric = next(name for name in MAIN[-2::-1] if name in parts[OVERALL].index)
        by_word = table.xs((split, metric), level=["split", "metric"]).drop(OVERALL)
        text = f"{split} words: the first minus the second, with paired 95% confidence intervals\n"
        text += f"{as_text(parts[OVERALL])}\n\n{metric} by word (--json gives every metric)\n"
        show(
            {"split": split} | words.pop(OVERALL) | {"words": words}, f"{text}{as_text(by_word)}\n"
        )


def leaderboard(
    files: Annotated[list[Path], Argument(help="JSON Lines files of answers")],
    benchmark: Benchmark,
    data: Flickr,
) -> None:
    """Rank files of answers to a benchmark."""
    table = octobert.benchmark.leaderboard(benchmark, data, files)
    show({"rows": table.to_dict("records")}, as_text(table.set_index("Answers")))
