"""A training run's folder: its settings, logs, checkpoint, snapshots and finished model."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from octobert.core.cache import CacheKey, log_reason
from octobert.core.errors import TrainingError
from octobert.core.storage import lock, read_text, write_text
from octobert.model.files import MODEL_FILE, read_tensors, write_tensors


class Run:
    """The folder `VARIANT-INPUTS-CODE`. Its checkpoint is tied to `key`, the hash of its inputs."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder, self.key = folder, key
        self.model_file = folder / MODEL_FILE
        self.checkpoint_file = folder / "checkpoint.safetensors"
        self.settings_file = folder / "settings.yml"
        self.log_file, self.probe_file = folder / "metrics.jsonl", folder / "probes.jsonl"

    def snapshot_file(self, step: int) -> Path:
        return self.folder / f"step-{step}.safetensors"

    @property
    def finished(self) -> bool:
        return self.model_file.exists()

    @property
    def last_logged(self) -> int:
        return max((record["step"] for record in _records(self.log_file)), default=0)

    def log(self) -> pd.DataFrame:
        """Return a row for each logged step. The `val_…` columns are empty between validations."""
        return pd.DataFrame(_records(self.log_file)).set_index("step")

    def probes(self) -> pd.DataFrame:
        """Return a row for each probed step, with the `mean_log_probs` of the vocabulary."""
        return pd.DataFrame(_records(self.probe_file)).groupby("step").first()

    def validation_losses(self, steps: Sequence[int]) -> pd.Series:
        """Return log G-PPL at the steps that were reached, or log PPL for a model with no boxes."""
        log = self.log().filter(steps, axis=0)
        return log.get("val_log_g_ppl_all", log["val_log_ppl"])

    def best_step(self, steps: Sequence[int]) -> int:
        """Return the step, among `steps`, that has the lowest validation loss."""
        return int(self.validation_losses(steps).idxmin())

    def append(self, file: Path, record: dict[str, Any]) -> None:
        with file.open("a", encoding="utf-8") as log:
            log.write(json.dumps(record) + "\n")

    def branch_from(self, trunk: "Run", step: int) -> None:
        """Copy the checkpoint of a run that is the same up to `step`, if it paused there."""
        if self.checkpoint_file.exists() or not trunk.checkpoint_file.exists():
            return
        tensors, metadata = read_tensors(trunk.checkpoint_file)
        if metadata["step"] == step:
            with self.writing():
                shutil.copy(trunk.log_file, self.log_file)
                write_tensors(self.checkpoint_file, tensors, metadata | {"key": self.key})

    def rewind(self, step: int) -> None:
        """Drop what a killed run left behind after its checkpoint at `step`."""
        for partial in self.folder.glob(".*.partial.*"):
            partial.unlink()
        for log in (self.log_file, self.probe_file):
            kept = [json.dumps(record) + "\n" for record in _records(log) if record["step"] <= step]
            write_text(log, "".join(kept))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the folder against other runs, and explain any failure to write into it."""
        try:
            with lock(self.folder / ".lock", timeout=0):
                yield
        except Timeout as error:
            raise TrainingError(f"{self.folder}: another run is writing into it") from error
        except OSError as error:
            raise TrainingError(
                f"{self.folder}: training stopped on a file error ({error}). If the disk is full, "
                "free some space. The last checkpoint is intact, and the same command resumes."
            ) from error


def choose_folder(folder: Path, reuse_old: bool) -> Path:
    """Return the folder for a run, or with `reuse_old`, that of an older run that got further."""
    older = older_run(folder)
    if not (reuse_old and older):
        return folder
    own_run = Run(folder, "")
    if (own_run.finished, own_run.last_logged) >= (older.finished, older.last_logged):
        return folder
    _log_once(f"Reusing {older.folder}, the most recent run that other code made.")
    return older.folder


def older_run(folder: Path) -> Run | None:
    """Find the most recent run that other code made from the same data and settings."""
    same_inputs = folder.name.rpartition("-")[0]
    runs = [Run(other, "") for other in folder.parent.glob(f"{same_inputs}*") if other != folder]
    started = [run for run in runs if run.log_file.exists()]
    return max(started, key=lambda run: run.log_file.stat().st_mtime_ns, default=None)


def log_why_it_trains(name: str, folder: Path, key: CacheKey, cache_folder: Path) -> None:
    """Say why a run starts from its first step, if one of this name has been trained before."""
    activity = f"Training {name}"
    changed = key.remember(cache_folder, activity)
    if folder.exists():  # it resumes, or the process that started this one has given the reason
        return
    folder.mkdir(parents=True, exist_ok=True)
    if older_run(folder):
        log_reason(activity, changed or ["the code"], "To keep the old run, pass --reuse-old.")
    elif changed:
        difference = f"it differs from the last one in {' and '.join(changed)}"
        print(f"{activity} as a new run, because {difference}.", file=sys.stderr)


@cache
def _log_once(message: str) -> None:
    print(message, file=sys.stderr)


def _records(log: Path) -> Sequence[dict[str, Any]]:
    """Read a log, without any last line that a killed process left unfinished."""
    if not log.exists():
        return []
    *complete_lines, _ = read_text(log).split("\n")
    return [json.loads(line) for line in complete_lines]
