"""A training run's folder: its settings, metrics log, checkpoint and finished model."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from octobert.errors import TrainingError
from octobert.model.files import MODEL_FILE, read_model
from octobert.model.octobert import OctoBERT
from octobert.storage import atomic, read_text


@dataclass(frozen=True)
class Run:
    folder: Path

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
    def finished(self) -> bool:
        return self.model_file.exists()

    def model(self) -> OctoBERT:
        return read_model(self.model_file)

    def log(self) -> pd.DataFrame:
        """One row per logged step. The `val_…` columns are empty where it was not validated."""
        return pd.DataFrame(self._records()).set_index("step")

    def record(self, values: dict[str, Any]) -> None:
        with self.log_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(values) + "\n")

    def rewind(self, step: int) -> None:
        """Drop what a killed run left behind after its checkpoint at `step`."""
        for pattern in (".*.partial.*", ".tmp*"):  # ours, and safetensors' own
            for partial in self.folder.glob(pattern):
                partial.unlink()
        kept = [json.dumps(record) + "\n" for record in self._records() if record["step"] <= step]
        with atomic(self.log_file) as scratch:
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
        except (OSError, SafetensorError) as error:
            raise TrainingError(
                f"{self.folder}: training stopped on a file error ({error}). If the disk is full, "
                "free some space. The last checkpoint is intact, and the same command resumes."
            ) from error

    def _records(self) -> Sequence[dict[str, Any]]:
        if not self.log_file.exists():
            return []
        *whole, _torn = read_text(self.log_file).split("\n")
        return [json.loads(line) for line in whole]
