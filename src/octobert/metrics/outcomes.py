"""Results on disk, with a row for each test example. They hold no caption, box or photograph.

`FOLDER/EXPERIMENT/MODEL.SEED.csv.xz` is one run's table. The `.json` file beside it gives the
format's version, and the settings, commit and processor that made it.
"""

import shutil
from collections.abc import Collection
from lzma import LZMAError
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from octobert.core.errors import InputError
from octobert.core.storage import RECORDED, atomic, read_json, write_text

DECIMALS = 4
TEXT = dict.fromkeys(["row", "word", "taught", "image", "id", "guess"], str)


class Origin(BaseModel):
    """What produced a table of results."""

    format: Literal[1] = 1
    profile: str
    settings: str  # a hash of the settings that the table depends on
    corpus: str  # a hash of the captions, boxes and photographs
    weights: str | None  # a hash of the trained model, if there is one
    key: str | None = None  # the cache key, which also covers the code
    commit: str | None
    processor: str
    precision: str | None = None  # of training; releases up to 0.3 did not store it
    seconds: int


def outcome_file(folder: Path, experiment: str, model: str, seed: int) -> Path:
    return folder / experiment / f"{model}.{seed}.csv.xz"


def origin_of(path: Path) -> Origin | None:
    """Read what produced a table of results. Return None if the table is not stored."""
    beside = _origin_file(path)
    return read_json(beside, Origin) if beside.exists() and path.exists() else None


def write_outcome(path: Path, table: pd.DataFrame, origin: Origin) -> None:
    _origin_file(path).unlink(missing_ok=True)  # it comes last, and marks the table as whole
    decimals = {name: DECIMALS for name in table if not name.endswith("rate")}
    with atomic(path) as scratch:
        table.round(decimals).to_csv(scratch, index=False, float_format="%.10g")
    write_text(_origin_file(path), origin.model_dump_json(indent=1) + "\n")


def copy_outcome(source: Path, target: Path) -> None:
    if source.resolve() != target.resolve():
        _origin_file(target).unlink(missing_ok=True)
        for original, copy in ((source, target), (_origin_file(source), _origin_file(target))):
            with atomic(copy) as scratch:
                shutil.copyfile(original, scratch)


def read_outcomes(
    experiment: str = "answers",
    models: Collection[str] | None = None,
    seeds: Collection[int] | None = None,
    folder: str | Path = RECORDED,
) -> pd.DataFrame:
    """Read an experiment's stored results into one table.

    Args:
        experiment: Its name. docs/outcomes.md lists the experiments and their columns.
        models: The models to read. By default, all.
        seeds: The seeds to read. By default, all.
        folder: A study's `outcomes` folder. By default, the precomputed results of `flickr-cpu`.

    Returns:
        The rows of all those runs, each with its `model` and `seed`. A test example's row also has
        its `id`, `word`, `image` and `word_class`.
    """
    folder = Path(folder).expanduser()
    known = sorted(path.name for path in folder.glob("*") if path.is_dir())
    if experiment not in known and models is None:
        raise InputError(f"{folder}: has no experiment {experiment!r}. It has {', '.join(known)}.")
    models, tables = [models] if isinstance(models, str) else models, []
    for path in sorted((folder / experiment).glob("[!.]*.csv.xz")):
        model, seed = path.name.split(".")[:2]
        wanted = (models is None or model in models) and (seeds is None or int(seed) in seeds)
        if wanted and origin_of(path):
            tables.append(_read(path).assign(model=model, seed=int(seed)))
    table = pd.concat(tables or [pd.DataFrame(columns=["model", "seed"])], ignore_index=True)
    if {"split", "test"} <= set(table) and experiment != "tests":
        tests = read_outcomes("tests", folder=folder).drop(columns=["model", "seed"])
        table = table.merge(tests.drop_duplicates(), "left", ["split", "test"], validate="m:1")
    return table


def _origin_file(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".csv.xz") + ".json")


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, dtype=TEXT, keep_default_na=False, na_values="", low_memory=False)
    except (ValueError, EOFError, LZMAError) as error:
        raise InputError(f"{path}: is damaged ({error})") from error
