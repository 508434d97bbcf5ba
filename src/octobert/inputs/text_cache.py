"""The cache of a frozen text encoder's output, which all variants and seeds share."""

import hashlib
import math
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

from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code
from octobert.core.devices import CPU
from octobert.core.hub import load_transformer, revision_of
from octobert.core.precision import computing_in, fast_products, name_of
from octobert.core.settings import TextSettings
from octobert.core.storage import lock
from octobert.inputs.batches import Batch
from octobert.inputs.shard_store import ShardStore

Ids = NDArray[np.int64]


class TextCache:
    """RoBERTa's (tokens, width) output for each masked caption, in float16.

    An entry is named after RoBERTa's input alone, masks included, so it cannot reveal a masked
    word. Filling the cache can be stopped and resumed.
    """

    TASK = "Computing text features"
    BATCH_TOKENS = 1024  # in one forward pass
    SHARD_BYTES = 2**26

    def __init__(
        self,
        folder: Path,
        settings: TextSettings,
        device: torch.device = CPU,
        precision: torch.dtype = torch.float32,
    ) -> None:
        inputs = {
            "the text encoder": (settings.name, settings.layers),
            "the text encoder's revision": revision_of(settings.name),
            "the precision": name_of(precision),
        }
        code = package_code("inputs/text_cache.py", "inputs/shard_store.py", "core/hub.py")
        self.key = CacheKey(inputs, code)
        self.folder, self.settings, self.device = folder / f"text-{self.key}", settings, device
        self.store, self.precision = _store_in(self.folder), precision

    def add_to(self, batch: Batch) -> Batch:
        """Return the batch with its `text_states`, computing any that are missing."""
        inputs = [
            ids[real].numpy() for ids, real in zip(batch.ids, batch.attention_mask, strict=True)
        ]
        names = [_name_of(ids) for ids in inputs]
        states = self.store.read(names)
        if states.keys() != set(names):
            self._compute(self._missing(inputs))  # too few to be worth waiting for the lock
            states = self.store.read(names)
        padded = pad_sequence([torch.from_numpy(states[name]) for name in names], batch_first=True)
        return batch._replace(text_states=padded)

    def fill(self, inputs: Iterable[Ids]) -> None:
        """Compute what is missing or damaged. Processes take turns, so that none repeats it."""
        if missing := self._missing(inputs):
            with lock(self.folder / ".lock"):
                self.key.announce(self.folder.parent, self.TASK)
                self._compute(self._missing(missing))

    def _missing(self, inputs: Iterable[Ids]) -> list[Ids]:
        distinct = {_name_of(ids): ids for ids in inputs}
        stored = self.store.stored(distinct)
        return [ids for name, ids in distinct.items() if name not in stored]

    @torch.no_grad()
    def _compute(self, inputs: list[Ids]) -> None:
        """Encode some inputs, and write a shard whenever enough states have gathered."""
        shard: dict[str, NDArray[np.float16]] = {}
        for batch in tqdm(self._batches(inputs), self.TASK, leave=False, delay=3):
            roberta = _roberta(
                self.settings.name, self.settings.layers, self.device, self.precision
            )
            with (
                computing_in(self.precision, self.device),
                fast_products(self.device, self.precision),
            ):
                states = roberta(torch.from_numpy(batch).to(self.device)).last_hidden_state
            shard.update(zip(map(_name_of, batch), states.half().cpu().numpy(), strict=True))
            if sum(state.nbytes for state in shard.values()) >= self.SHARD_BYTES:
                self.store.write(shard)
                shard = {}
        if shard:
            self.store.write(shard)

    def _batches(self, inputs: list[Ids]) -> list[Ids]:
        """Stack inputs of equal length, so that no batch needs padding."""
        by_length = defaultdict(list)
        for ids in inputs:
            by_length[len(ids)].append(ids)
        batches = []
        for length, same_length in by_length.items():
            count = math.ceil(len(same_length) * length / self.BATCH_TOKENS)
            batches += np.array_split(same_length, count)
        return batches


def _name_of(ids: Ids) -> str:
    return hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()[:24]


@lru_cache(maxsize=4)
def _store_in(folder: Path) -> ShardStore:
    """Open a folder's store once in each process, so that its indexes are read only once."""
    return ShardStore(folder)


@lru_cache(maxsize=1)
def _roberta(name: str, layers: int, device: torch.device, precision: torch.dtype) -> Any:
    with torch.random.fork_rng([]):  # a cold cache must not change a run's random numbers
        roberta = load_transformer(name, True, layers, add_pooling_layer=False).eval().to(device)
    for module in roberta.modules():
        if isinstance(module, torch.nn.Linear):
            module.to(precision)  # or autocast would convert its weights at every call
    return roberta
