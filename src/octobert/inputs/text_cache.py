"""The cache of a frozen text encoder's output, which all variants and seeds share."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from octobert.core.cache import CacheKey, fetch, store
from octobert.core.code_hash import package_code
from octobert.core.devices import CPU
from octobert.core.hub import load_transformer, revision_of
from octobert.core.settings import TextSettings
from octobert.core.storage import lock
from octobert.inputs.batches import Batch

Ids = NDArray[np.int64]


class TextCache:
    """One float16 file of (tokens, width) for each input of RoBERTa.

    A file is named after the input alone, masks included, so it knows no word under a mask.
    Filling it can be stopped and resumed.
    """

    TASK = "Computing text features"
    TOKENS = 1024  # in one forward pass

    def __init__(self, folder: Path, settings: TextSettings, device: torch.device = CPU) -> None:
        inputs = {
            "the text encoder": (settings.name, settings.layers),
            "the text encoder's revision": revision_of(settings.name),
            "the precision": "bfloat16" if device.type == "cpu" and has_bfloat16() else "float32",
        }
        self.key = CacheKey(inputs, package_code("inputs/text_cache.py", "core/hub.py"))
        self.folder, self.settings, self.device = folder / f"text-{self.key}", settings, device

    def add_to(self, batch: Batch) -> Batch:
        """Return the batch with its `text_states`."""
        inputs = [
            ids[real].numpy() for ids, real in zip(batch.ids, batch.attention_mask, strict=True)
        ]
        states = [fetch(self._path(ids)) for ids in inputs]
        if any(state is None for state in states):
            self._compute(self._missing(inputs))  # too few to wait for another process
            states = [fetch(self._path(ids)) for ids in inputs]
        padded = pad_sequence([torch.from_numpy(state) for state in states], batch_first=True)
        return batch._replace(text_states=padded)

    def fill(self, inputs: Iterable[Ids]) -> None:
        """Compute what is missing or damaged. Processes take turns, so that none repeats it."""
        if missing := self._missing(inputs):
            with lock(self.folder / ".lock"):
                self.key.announce(self.folder.parent, self.TASK)
                self._compute(self._missing(missing))

    def _missing(self, inputs: Iterable[Ids]) -> list[Ids]:
        distinct = {self._path(ids): ids for ids in inputs}
        return [ids for path, ids in distinct.items() if fetch(path) is None]

    @torch.no_grad()
    def _compute(self, inputs: list[Ids]) -> None:
        """Encode and store some inputs. Those of one length go together, with no padding."""
        by_length = defaultdict(list)
        for ids in inputs:
            by_length[len(ids)].append(ids)
        chunks = [
            chunk
            for length, alike in by_length.items()
            for chunk in np.array_split(alike, -(-len(alike) * length // self.TOKENS))
        ]
        for chunk in tqdm(chunks, self.TASK, leave=False, delay=3):
            roberta = _roberta(self.settings.name, self.settings.layers, self.device)
            with torch.autocast("cpu", enabled=has_bfloat16()):
                states = roberta(torch.from_numpy(chunk).to(self.device)).last_hidden_state
            for ids, state in zip(chunk, states.half().cpu().numpy(), strict=True):
                store(self._path(ids), state)

    def _path(self, ids: Ids) -> Path:
        name = hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()
        return self.folder / name[:2] / f"{name[2:24]}.npy"


def has_bfloat16() -> bool:
    """Say whether this processor multiplies bfloat16, which more than halves RoBERTa's time."""
    known = hasattr(torch.cpu, "get_capabilities")  # not in torch 2.11
    return known and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@lru_cache(maxsize=1)
def _roberta(name: str, layers: int, device: torch.device) -> Any:
    with torch.random.fork_rng([]):  # a cold cache must not change a run's random numbers
        roberta = load_transformer(name, True, layers, add_pooling_layer=False).eval().to(device)
    if device.type == "cpu" and has_bfloat16():  # or autocast would convert them at every call
        for module in roberta.modules():
            if isinstance(module, torch.nn.Linear):
                module.bfloat16()
    return roberta
