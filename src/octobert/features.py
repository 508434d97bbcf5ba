"""Caches of what the frozen encoders compute, which all variants, seeds and lessons share."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from octobert.cache import cache_key, cached, fetch, store
from octobert.data.batches import Batch
from octobert.data.images import read_pixels, whole_view
from octobert.data.records import Picture, content_hash
from octobert.hub import load_transformer, revision_of
from octobert.model.backbone import Backbone
from octobert.settings import ModelSettings, TextSettings
from octobert.storage import lock

Ids = NDArray[np.int64]
CPU = torch.device("cpu")


class FeatureCache:
    """One float16 file of (rows, columns, channels) per picture, named after the picture's bytes.

    Filling it can be stopped and resumed. The first grids that are read stay in memory, up to
    `HELD_BYTES`, so callers must not change them.
    """

    TASK = "Image features"
    HELD_BYTES = 2**28

    def __init__(self, folder: Path, settings: ModelSettings) -> None:
        self.settings, self.root = settings, folder
        inputs = settings.backbone, revision_of(settings.backbone.name), settings.image.square
        self.folder = folder / f"features-{cache_key(*inputs, code=[FeatureCache])}"
        self._paths: dict[Picture, Path] = {}
        self._checked: set[Picture] = set()  # one that is lost later is made again as it is read
        # Not tensors: a loader's worker would move each to shared memory, and keep a file open.
        self._held: dict[Path, NDArray[np.float16]] = {}

    def __getitem__(self, picture: Picture) -> Tensor:
        path = self._path(picture)
        if (grid := self._held.get(path)) is None:
            grid = cached(path, lambda: self._on_cpu([picture])[0].half().numpy())
            if len(self._held) * grid.nbytes < self.HELD_BYTES:
                self._held[path] = grid
        return torch.from_numpy(grid)

    def fill(self, pictures: Iterable[Picture], device: torch.device, batch_size: int = 16) -> int:
        """Compute the features that are missing or damaged, and say how many were."""
        fresh = [p for p in dict.fromkeys(pictures) if p not in self._checked]
        missing = [p for p in fresh if fetch(self._path(p)) is None]
        self._checked.update(fresh)
        if not missing:
            return 0
        encode = self.encoder(device)
        size = min(batch_size, 8) if device.type == "cpu" else batch_size
        for start in tqdm(range(0, len(missing), size), self.TASK, leave=False):
            chunk = missing[start : start + size]
            for picture, grid in zip(chunk, encode(chunk).half().cpu(), strict=True):
                store(self._path(picture), grid.contiguous().numpy())
        return len(missing)

    def encoder(self, device: torch.device) -> Callable[[list[Picture]], Tensor]:
        backbone, image = Backbone(self.settings.backbone).to(device), self.settings.image
        return lambda chunk: backbone(
            torch.stack([read_pixels(p, whole_view(p, image)) for p in chunk]).to(device)
        )

    @cached_property
    def _on_cpu(self) -> Callable[[list[Picture]], Tensor]:
        return self.encoder(CPU)

    def _path(self, picture: Picture) -> Path:
        if picture not in self._paths:
            self._paths[picture] = self.folder / f"{content_hash(picture)}.npy"
        return self._paths[picture]


class TextCache:
    """One float16 file of (tokens, width) for each input of RoBERTa.

    A file is named after the input alone, masks included, so it knows no word under a mask.
    Filling it can be stopped and resumed.
    """

    TOKENS = 1024  # in one forward pass

    def __init__(self, folder: Path, settings: TextSettings, device: torch.device = CPU) -> None:
        key = cache_key(
            settings.name, revision_of(settings.name), settings.layers, code=[TextCache]
        )
        self.folder, self.settings, self.device = folder / f"text-{key}", settings, device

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
        for chunk in tqdm(chunks, "Text features", leave=False, delay=3):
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
