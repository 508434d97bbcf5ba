"""The commands that download and check a corpus, and fine-tune a model on it."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import octobert
from octobert.cli.options import Device, Model, ReuseOld, Set, open_model, overrides_of
from octobert.cli.output import MAIN, as_text, describe_scores, scores_as_json, show
from octobert.core.errors import InputError

CorpusPath = Annotated[Path, Argument(help="A folder, a .json file or a .jsonl file")]


def download(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to build")],
    images: Annotated[
        str | None, Option(metavar="SOURCE", help="The photographs: a URL, an archive or a folder")
    ] = None,
    annotations: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="A URL, an archive or a folder that holds annotations.zip, train.txt, val.txt and "
            "test.txt [default: the owners' repository on GitHub]",
        ),
    ] = None,
    accept_terms: Annotated[
        bool, Option("--accept-terms", help="Accept the data's terms, which the command prints")
    ] = False,
) -> None:
    """Download and unpack Flickr30K Entities, and check it."""
    from octobert.core.storage import expand_path
    from octobert.data.download import ANNOTATIONS, FORM, TERMS, download_flickr

    print(TERMS, file=sys.stderr)
    if not accept_terms:
        raise InputError("Nothing was downloaded. If you accept these terms, add --accept-terms.")
    if not images:
        raise InputError(
            f"--images is required. Request the photographs through the form at {FORM}, and give "
            "the URL, archive or folder that you receive."
        )
    folder = expand_path(folder)
    download_flickr(folder, annotations or ANNOTATIONS, images)
    inspect(folder, draw=folder / "samples.png")


def inspect(
    corpus: CorpusPath,
    draw: Annotated[
        Path | None, Option(help="A picture of some examples [default: runs/samples.png]")
    ] = None,
    profile: Annotated[str, Option(help="The profile whose limits apply")] = "flickr-cpu",
) -> None:
    """Check a corpus, and draw some of its examples."""
    from octobert.cli import inspection
    from octobert.core.storage import runs_folder

    read, faults, samples = inspection.inspect(corpus, octobert.load_profile(profile).model)
    lines = [f"{count:>9,} {name}" for name, count in read.counts().items()] + read.notes.lines()
    sheet = None
    if samples:
        from octobert.report.drawing import draw_samples, save_picture

        sheet = draw or runs_folder() / "samples.png"
        save_picture(draw_samples(samples), sheet, "inspect")
        lines.append(f"Check the boxes in {sheet}")
    report = {"notes": read.notes, "where": read.notes.where, "faults": faults, "sheet": sheet}
    show(read.counts() | report, "\n".join(lines))
    if faults:
        heading = f"Problems that would stop a run ({len(faults):,}):"
        raise InputError("\n".join([heading, *faults[:20]]))


def finetune(
    corpus: CorpusPath,
    out: Annotated[Path, Option(help="A folder for the new model")],
    model: Model = None,
    steps: Annotated[
        int | None, Option(help="The largest number of training steps [default: 400]")
    ] = None,
    changes: Set = None,
    device: Device = None,
    reuse_old: ReuseOld = False,
) -> None:
    """Fine-tune a model on your own corpus."""
    import pandas as pd

    from octobert.checkpoints.loading import locate_model

    overrides = overrides_of(changes, device, reuse_old)
    target = out.expanduser() / "model.safetensors"
    if model and locate_model(model).resolve() == target.resolve():
        raise InputError(f"{out}: holds the starting model itself. Give another --out.")
    done = octobert.finetune.finetune(open_model(model, device), corpus, out, steps, overrides)

    scores = {"before": _all_words(done.before), "after": _all_words(done.after)}
    lines = [f"Scores on the {done.split} split:"]
    lines.append(as_text(pd.DataFrame.from_dict(scores, "index").filter(MAIN)))
    if any("unseen" in document for document in scores.values()):
        lines.append(
            "A word that a model was never trained on counts as wrong, and has no log PPL."
        )
    if done.split == "val":
        lines.append("The step was chosen on this split. A test split would give unbiased scores.")
    if scores["after"].get("g_hr@1_all", 0) < scores["before"].get("g_hr@1_all", 0):
        lines.append("G-HR@1 fell on these examples, although it did not fall on validation.")
    if done.step == 0:
        lines.append(f"No step improved validation, so {out} holds the starting model, unchanged.")
    else:
        lines.append(
            f"Step {done.step} validated best. The model has {len(done.new_words):,} new words. "
            f"Use it with --model {out}"
        )
    about = {"model": done.file, "step": done.step, "new_words": done.new_words}
    show(about | {"split": done.split} | scores, "\n".join(lines))


def _all_words(predictions: Any) -> dict[str, Any]:
    """Score all the examples together, and then the two splits that `evaluate` reports."""
    seen = [prediction for prediction in predictions if prediction.rank is not None]
    unseen = [prediction for prediction in predictions if prediction.rank is None]
    scores = octobert.score_intervals(predictions)
    if unseen:  # these words have no probability, so there is no perplexity over all examples
        scores = scores[~scores.index.str.startswith("log")]
    splits = {"seen": seen, "unseen": unseen}
    by_split = {name: describe_scores(members)[0] for name, members in splits.items() if members}
    return scores_as_json(len(predictions), scores) | by_split
