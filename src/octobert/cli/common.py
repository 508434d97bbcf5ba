"""What the commands share."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from octobert.pipeline.profiles import load_profile, parse_assignments

if TYPE_CHECKING:
    import pandas as pd

    from octobert.model.base import Model
    from octobert.pipeline.study import Study

Arguments = argparse.Namespace


def show(args: Arguments, document: Mapping[str, Any], text: str | None = None) -> None:
    """Print one result. JSON has no infinity or NaN, so they become null."""
    if args.json:
        print(json.dumps(json.loads(to_json(document, inf_nan_mode="null"))))
    else:
        print(text or "\n".join(f"{name}: {value}" for name, value in document.items()))


def as_text(table: "pd.DataFrame") -> str:
    """A table for a terminal of 100 columns."""
    short = table.rename(
        index=lambda name: name if len(name := str(name)) < 24 else name[:22] + "…"
    )
    return short.round(4).to_string(line_width=98, na_rep="")


def overrides_of(args: Arguments) -> dict[str, Any]:
    device = getattr(args, "device", None)
    return parse_assignments([*args.set, *([f"runtime.device={device}"] if device else [])])


def open_study(args: Arguments, recorded: bool = False) -> "Study":
    overrides = overrides_of(args)
    load_profile(args.profile, overrides)  # a typo should not have to wait for torch to load
    from octobert.pipeline.study import Study

    return Study(args.profile, args.data, args.out, args.seed, overrides, recorded)


def open_model(args: Arguments) -> "Model":
    from octobert.models import SHIPPED, load_model
    from octobert.training.distributed import choose_device

    device = choose_device(getattr(args, "device", None) or "auto")
    model = load_model(args.model or SHIPPED).to(device)
    return model.use_box_rule(args.boxes) if getattr(args, "boxes", None) else model


def add_device(parser: argparse.ArgumentParser) -> None:
    kinds = ("auto", "cpu", "cuda")
    parser.add_argument("--device", type=str.lower, choices=kinds, help="(a GPU if there is one)")


def add_command(
    commands: Any, name: str, action: Any, purpose: str, profile: str = ""
) -> argparse.ArgumentParser:
    own = commands.add_parser(name, help=purpose, description=purpose)
    own.set_defaults(action=action)
    own.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    if profile:
        own.add_argument("--profile", default=profile, help=f"name or .yml file ({profile})")
        add_device(own)
        own.add_argument("--data", type=Path, metavar="DIR", help="a corpus")
        own.add_argument(
            "--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting"
        )
    return own
