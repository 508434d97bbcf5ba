"""The options that several commands share, and the objects that they describe."""

import gc
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import octobert
from octobert.core.errors import InputError

Profile = Annotated[str, Option(help="A name, or a .yml file")]
Data = Annotated[Path | None, Option(help="A corpus")]
Out = Annotated[Path | None, Option(help="The folder for results [default: runs/PROFILE]")]
Seed = Annotated[int | None, Option(help="Short for --set seed=SEED")]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="Run each, and give tables their means")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting")]
Only = Annotated[list[str] | None, Option(help="Run just this. It may be given more than once.")]
ReuseOld = Annotated[bool, Option("--reuse-old", help="Carry on from what other code has made")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    Option(case_sensitive=False, help="By default, a GPU if there is one"),
]
Model = Annotated[str | None, Option(help="A file, folder or hub name [default: the shipped one]")]
Boxes = Annotated[
    Literal["paper", "suppressed", "merged", "voted"] | None,
    Option(help="By default, the model's rule"),
]
Benchmark = Annotated[str, Option(help="gova-mini or gova-full")]
Flickr = Annotated[Path, Option(help="A folder of Flickr30K Entities")]
PerWord = Annotated[bool, Option("--per-word", help="Add each word's scores")]


def overrides_of(
    changes: list[str] | None, device: str | None, reuse_old: bool = False, seeds: str | None = None
) -> dict[str, Any]:
    """Gather the settings that a command's options change."""
    from octobert.data.readers.profiles import parse_assignments

    assignments = list(changes or ())
    if device:
        assignments.append(f"runtime.device={device}")
    if reuse_old:
        assignments.append("runtime.reuse_old=true")
    if seeds is not None:
        if not re.fullmatch(r"\s*\d+(\s*,\s*\d+)*[,\s]*", seeds):
            raise InputError("--seeds takes numbers and commas, such as 0,1,2")
        assignments.append(f"seeds={[int(seed) for seed in re.findall('[0-9]+', seeds)]}")
    return parse_assignments(assignments)


def open_model(source: str | None, device: str | None, boxes: Boxes = None) -> Any:
    gc.disable()  # importing torch and transformers makes millions of objects, and little garbage
    try:
        from octobert.core.devices import choose_device

        model = octobert.load_model(*filter(None, [source])).to(choose_device(device or "auto"))
    finally:
        gc.enable()
    return model.use_box_rule(boxes) if boxes else model
