"""The commands that ask a model about photographs, and teach it a word."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import octobert
from octobert.cli.options import Boxes, Device, Model, open_model
from octobert.cli.output import show
from octobert.core.errors import InputError

if TYPE_CHECKING:
    from octobert.data.readers.trials import Trial

Image = Annotated[
    Path | None, Argument(help="A photograph, a folder of photographs, or the word `sample`")
]
Caption = Annotated[str, Argument(help="A caption with one <mask>, or with none for --phrase")]
Items = Annotated[
    Path | None,
    Option(help="A table of trials (CSV, .xlsx or JSON Lines), in place of IMAGE and CAPTION"),
]
Results = Annotated[
    Path | None,
    Option(help="Write the answers to this CSV file. Repeat an interrupted command to resume it."),
]
Draw = Annotated[Path | None, Option(help="Save the image with its boxes and words to this file")]
Phrase = Annotated[str | None, Option(help="Locate this part of the caption, in place of a mask")]
Words = Annotated[
    list[str] | None, Option(metavar="A,B", help="Give these words' probabilities at the mask")
]
Tokens = Annotated[int | None, Option(help="Consider only words of exactly this many tokens")]


def predict(
    image: Image = None,
    caption: Caption = "",
    items: Items = None,
    out: Results = None,
    draw: Draw = None,
    phrase: Phrase = None,
    words: Words = None,
    tokens: Tokens = None,
    model: Model = None,
    boxes: Boxes = None,
    device: Device = None,
) -> None:
    """Predict a caption's masked word, and locate what it refers to."""
    from octobert.core.csv_files import save_csv
    from octobert.core.storage import command_output, expand_path
    from octobert.data.readers.trials import read_trials, saved_by_excel

    # The trials are read first, so that a mistake is reported before the model loads.
    if items:
        if image or draw or phrase is not None or words or tokens is not None:
            raise InputError(
                "--items cannot be combined with IMAGE, --draw, --phrase, --words or --tokens. "
                "Put images, phrases and words in the table."
            )
        trials = read_trials(items)
    elif image and caption:
        if draw and expand_path(image).is_dir():
            raise InputError("--draw takes one photograph, not a folder")
        trials = _trials_of_arguments(image, caption, phrase, words or [], tokens)
    else:
        raise InputError("Give an IMAGE and a CAPTION, or a table of trials with --items")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: --out must name a .csv file")

    bom = items is not None and saved_by_excel(items)
    progress_file = expand_path(out).with_name(f".{out.name}.progress") if out else None
    with command_output(out, "predict") if out else nullcontext() as scratch:
        loaded = open_model(model, device, boxes)
        answers = octobert.predict.predict_trials(loaded, trials, progress_file)
        if draw:
            answers[0].draw(draw)
        if scratch:
            table = octobert.trials.results_table(loaded, trials, answers)
            save_csv(table, scratch, bom)
    if progress_file:
        progress_file.unlink(missing_ok=True)
        show({"file": out, "rows": len(table)})
    else:
        for answer in answers:
            show(answer.as_json(), answer.as_text())


def _trials_of_arguments(
    image: Path, caption: str, phrase: str | None, words: list[str], tokens: int | None
) -> dict[str, "Trial"]:
    from octobert.core.storage import expand_path
    from octobert.data.readers.trials import Question, sample_photograph, trials_of

    is_sample = image == Path("sample") and not image.exists()
    path = sample_photograph() if is_sample else expand_path(image)
    listed = [word for word in ",".join(words).split(",") if word.strip()]
    return trials_of(path, Question(path, caption, phrase, listed, tokens))


def learn(
    word: Annotated[str, Argument(help="The new word, or a name of several words in quotes")],
    file: Annotated[
        Path, Argument(help="JSON Lines with an `image` and a `caption` that contains the word")
    ],
    out: Annotated[Path, Option(help="A folder for the new model, which must not hold one yet")],
    model: Model = None,
    device: Device = None,
) -> None:
    """Teach a model a new word from a few captioned images, with no boxes."""
    from octobert.core.storage import atomic, expand_path
    from octobert.data.readers.trials import read_lesson

    read_lesson(file)
    target = expand_path(out) / "model.safetensors"
    if target.exists() or target.parent.is_file():
        raise InputError(f"{out}: is a file, or holds a model already. Give --out a new folder.")
    loaded, started = open_model(model, device), time.monotonic()
    taught = octobert.learn.learn_from_file(loaded, word, file)
    seconds = round(time.monotonic() - started, 2)
    with atomic(target, replace=False) as scratch:
        octobert.save_model(taught, scratch)
    document = {"model": target, "words": [*taught.word_head.word_rows], "seconds": seconds}
    show(document, f"Learned {word} in {seconds} s. Use it with --model {out}")
