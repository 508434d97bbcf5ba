"""A training run's folder: its settings, logs, checkpoint, snapshots and finished model."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from octobert.errors import TrainingError
from octobert.model.base import Model
from octobert.model.files import MODEL_FILE, read_model, read_tensors, write_tensors
from octobert.storage import atomic, read_text


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def key(self) -> str:
        """The end of its folder's name, which stands for its settings and data."""
        return self.folder.name.rpartition("-")[2]

    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.yml"

    @property
    def model_file(self) -> Path:
        return self.folder / MODEL_FILE

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def log_file(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def probe_file(self) -> Path:
        return self.folder / "probes.jsonl"

    @property
    def finished(self) -> bool:
        return self.model_file.exists()

    def reached(self, step: int | None) -> bool:
        """Whether it has trained that far, or with no step, to its end."""
        if self.finished or step is None:
            return self.finished
        return any(record["step"] >= step for record in _records(self.log_file))

    def snapshot_file(self, step: int) -> Path:
        return self.folder / f"step-{step}.safetensors"

    def model(self) -> Model:
        return read_model(self.model_file)

    def log(self) -> pd.DataFrame:
        """One row per logged step. The `val_…` columns are empty where it was not validated."""
        return pd.DataFrame(_records(self.log_file)).set_index("step")

    def validation_losses(self, steps: Sequence[int]) -> pd.Series:
        """Log G-PPL at those of the steps that it has reached, or with no boxes, log PPL."""
        log = self.log().filter(steps, axis=0)
        return log.get("val_log_g_ppl_all", log["val_log_ppl"])

    def probes(self) -> pd.DataFrame:
        """What was measured at log-spaced steps, one row each."""
        return pd.DataFrame(_records(self.probe_file)).groupby("step").first()

    def record(self, values: dict[str, Any], probe: bool = False) -> None:
        with (self.probe_file if probe else self.log_file).open("a", encoding="utf-8") as file:
            file.write(json.dumps(values) + "\n")

    def branch_from(self, trunk: "Run", step: int) -> None:
        """Take the checkpoint of a run whose first steps are this one's, if it is at `step`."""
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
            with atomic(log) as scratch:
                scratch.write_text("".join(kept), encoding="utf-8")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other runs, and explain a failure to write into it."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", timeout=0):
                yield
        except Timeout as error:
            raise TrainingError(f"{self.folder}: another run is writing into it") from error
        except OSError as error:
            raise TrainingError(
                f"{self.folder}: training stopped on a file error ({error}). If the disk is full, "
                "free some space. The last checkpoint is intact, and the same command resumes."
            ) from error


def _records(log: Path) -> Sequence[dict[str, Any]]:
    if not log.exists():
        return []
    *whole, _torn = read_text(log).split("\n")
    return [json.loads(line) for line in whole]
