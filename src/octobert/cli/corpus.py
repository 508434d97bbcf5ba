"""The commands that check a corpus, and fine-tune a model on it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import octobert
from octobert.cli.options import Device, Model, ReuseOld, Set, open_model, overrides_of
from octobert.cli.output import MAIN, as_text, describe_scores, show
from octobert.core.errors import InputError


def inspect(
    corpus: Annotated[Path, Argument(help="A folder, a .json file or a .jsonl file")],
    draw: Annotated[Path | None, Option(help="For samples [default: runs/samples.png]")] = None,
    profile: Annotated[str, Option(help="Whose limits apply")] = "flickr-cpu",
) -> None:
    """Check a corpus, and draw some of it."""
    from octobert.cli import inspection
    from octobert.core.storage import runs_folder

    read, faults, samples = inspection.inspect(corpus, octobert.load_profile(profile).model)
    lines = [f"{count:>9,} {name}" for name, count in read.counts().items()]
    for note, count in read.notes.items():
        lines += [f"{count:>9,} {note}", f"{'':9}   first: {read.notes.where[note][0]}"]
    if sheet := (draw or runs_folder() / "samples.png") if samples else None:
        from octobert.report.drawing import draw_samples, save_picture

        save_picture(draw_samples(samples), sheet, "inspect")
        lines.append(f"Check the boxes in {sheet}")
    report = {"notes": read.notes, "where": read.notes.where, "faults": faults, "sheet": sheet}
    show(read.counts() | report, "\n".join(lines))
    if faults:
        raise InputError("\n".join([f"{len(faults):,} faults would stop a run:", *faults[:20]]))


def finetune(
    corpus: Annotated[Path, Argument(help="A folder, a .json file or a .jsonl file")],
    out: Annotated[Path, Option(help="A folder for the new model")],
    model: Model = None,
    steps: Annotated[int | None, Option(help="Train for at most so many [default: 400]")] = None,
    changes: Set = None,
    device: Device = None,
    reuse_old: ReuseOld = False,
) -> None:
    """Carry on a model's training on your own corpus."""
    import pandas as pd

    from octobert.checkpoints.loading import locate_model

    overrides, target = (
        overrides_of(changes, device, reuse_old),
        out.expanduser() / "model.safetensors",
    )
    if model and locate_model(model).resolve() == target.resolve():
        raise InputError(f"{out}: holds the model that this starts from. Give another --out.")
    done = octobert.finetune.finetune(open_model(model, device), corpus, out, steps, overrides)
    scores = {"before": describe_scores(done.before)[0], "after": describe_scores(done.after)[0]}
    text = f"{as_text(pd.DataFrame.from_dict(scores, 'index').filter(MAIN))}\n"
    text += f"These are of the {done.split} split. The model of step {done.step} validated best, "
    text += f"and has {len(done.new_words):,} new words. Use it with --model {out}"
    about = {"model": done.file, "step": done.step, "new_words": done.new_words}
    show(about | {"split": done.split} | scores, text)
