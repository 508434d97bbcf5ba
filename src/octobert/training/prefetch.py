"""Preparing batches in worker processes, ahead of the steps that use them."""

from collections.abc import Generator
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast
from uuid import uuid4

import torch
from torch.utils.data import DataLoader, Dataset

from octobert.core.errors import InputError
from octobert.inputs.batches import Batch
from octobert.training.distributed import ignore_stop_signals
from octobert.training.loader import BatchLoader


def prefetch(
    loader: BatchLoader, first_step: int, device: torch.device
) -> Generator[list[Batch], None, None]:
    """Yield the micro-batches of each step from `first_step` on. Close it to end the workers."""
    workers = loader.profile.runtime.workers
    with TemporaryDirectory(prefix="octobert-batches-") as folder:
        data_loader = DataLoader(
            cast(Dataset[list[Batch]], loader),
            batch_size=None,
            collate_fn=partial(BatchFile, Path(folder)) if workers else list,
            sampler=range(first_step, len(loader)),
            num_workers=workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=ignore_stop_signals,
        )
        steps: Any = iter(data_loader)
        try:
            yield from steps
        except InputError as error:  # a worker's error arrives wrapped in its traceback
            raise InputError(str(error).split("InputError: ")[-1].strip()) from error
        finally:  # the workers ignore SIGTERM, so they would keep a failed process from exiting
            if workers:
                steps._shutdown_workers()


class BatchFile:
    """A step's micro-batches on their way from a worker. Unpickling it gives the batches back.

    torch would send tensors through shared memory, of which a container has 64 MB by default. That
    is about one batch. A temporary file has no such limit.
    """

    def __init__(self, folder: Path, batches: Any) -> None:
        self.path, buffer = folder / uuid4().hex, BytesIO()
        torch.save(list(batches), buffer)
        self.path.write_bytes(buffer.getbuffer())

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_and_delete, (self.path,)


def _read_and_delete(path: Path) -> list[Batch]:
    with torch.serialization.safe_globals([Batch]):
        batches = torch.load(path, weights_only=True)
    path.unlink()
    return batches
