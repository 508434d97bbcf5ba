"""The commands that ask a model about photographs, and teach it a word."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import octobert
from octobert.cli.options import Boxes, Device, Model, open_model
from octobert.cli.output import show
from octobert.core.errors import InputError


def predict(
    image: Annotated[Path | None, Argument(help="A file, a folder, or `sample`")] = None,
    caption: Annotated[str, Argument()] = "",
    items: Annotated[Path | None, Option(help="Trials: CSV, xlsx or JSON Lines")] = None,
    out: Annotated[Path | None, Option(help="A CSV file for the answers")] = None,
    draw: Annotated[Path | None, Option(help="Draw the answer into this picture")] = None,
    phrase: Annotated[str | None, Option(help="Locate this part of a caption with no gap")] = None,
    words: Annotated[list[str] | None, Option(metavar="A,B", help="Score these in the gap")] = None,
    tokens: Annotated[int, Option(help="The length of the gap's word")] = 1,
    model: Model = None,
    boxes: Boxes = None,
    device: Device = None,
) -> None:
    """Fill and ground the <mask> in a caption."""
    from octobert.core.storage import command_output, expand_path
    from octobert.data.readers import trials as questions

    # A bad trial need not wait for the model to load.
    if items and not (image or draw or phrase is not None or words or tokens != 1):
        trials = questions.read_trials(items)
    elif image and caption and not items and not (draw and expand_path(image).is_dir()):
        sample = image == Path("sample") and not image.exists()
        image = questions.sample_photograph() if sample else expand_path(image)
        named = [word for word in ",".join(words or ()).split(",") if word.strip()]
        trials = questions.trials_of(
            image, questions.Question(image, caption, phrase, named, tokens)
        )
    else:
        raise InputError("Give IMAGE or FOLDER and CAPTION, or --items. --draw takes one IMAGE.")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: --out writes a .csv file")
    with command_output(out, "predict") if out else nullcontext() as scratch:
        answers = octobert.predict.predict_trials(
            loaded := open_model(model, device, boxes), trials
        )
        if draw:
            answers[0].draw(draw)
        if scratch:
            from octobert.core.csv_files import save_csv

            save_csv(table := octobert.trials.results_table(loaded, trials, answers), scratch)
    for answer in () if out else answers:
        show(answer.as_json(), answer.as_text())
    if out:
        show({"file": out, "rows": len(table)})


def learn(
    word: str,
    file: Annotated[Path, Argument(help="JSON Lines of image and caption")],
    out: Annotated[Path, Option(help="A folder for the new model")],
    model: Model = None,
    device: Device = None,
) -> None:
    """Teach a word from pictures and captions, with no boxes."""
    from octobert.core.storage import atomic
    from octobert.data.readers.trials import read_lesson

    read_lesson(file)
    if (target := out.expanduser() / "model.safetensors").exists() or target.parent.is_file():
        raise InputError(f"{out}: is a file, or holds a model already. Give --out a new folder.")
    loaded, started = open_model(model, device), time.monotonic()
    taught = octobert.learn.learn_from_file(loaded, word, file)
    seconds = round(time.monotonic() - started, 2)
    with atomic(target, replace=False) as scratch:
        octobert.save_model(taught, scratch)
    document = {"model": target, "words": [*taught.word_head.word_rows], "seconds": seconds}
    show(document, f"Learned {word} in {seconds} s. Use it with --model {out}")
