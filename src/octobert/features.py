"""The cache of frozen image features, and augmentation that works on features."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from octobert.cache import cached, fetch, store
from octobert.data.batches import Batch
from octobert.data.images import read_pixels, whole_view
from octobert.data.records import Picture, content_hash
from octobert.hub import load_transformer, revision_of
from octobert.model.backbone import Backbone
from octobert.settings import Augmentation, ModelSettings, TextSettings
from octobert.storage import fingerprint


class FeatureCache:
    """One float16 file of (rows, columns, channels) per picture, named after the picture's bytes.

    Filling it can be stopped and resumed. The first grids that are read stay in memory, up to
    `HELD_BYTES`, so callers must not change them.
    """

    TASK = "Image features"
    HELD_BYTES = 2**28

    def __init__(self, folder: Path, settings: ModelSettings) -> None:
        self.settings, self.root = settings, folder
        backbone = settings.backbone
        own = backbone.model_dump(exclude_defaults=True)
        key = fingerprint(own, revision_of(backbone.name), settings.image.square)
        self.folder = folder / f"features-{key}"
        self._paths: dict[Path | None, Path] = {}
        self._checked: set[Picture] = set()  # one that is lost later is made again as it is read
        self._held: dict[Path, Tensor] = {}

    def __getitem__(self, picture: Picture) -> Tensor:
        path = self._path(picture)
        if path in self._held:
            return self._held[path]
        grid = torch.from_numpy(cached(path, lambda: self._on_cpu([picture])[0].half().numpy()))
        if len(self._held) * grid.nbytes < self.HELD_BYTES:
            self._held[path] = grid
        return grid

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
        return self.encoder(torch.device("cpu"))

    def _path(self, picture: Picture) -> Path:
        if picture.path not in self._paths:
            self._paths[picture.path] = self.folder / f"{content_hash(picture)}.npy"
        return self._paths[picture.path]


def augment_grid(
    grid: Tensor,
    boxes: list[NDArray[np.float32]],
    mentions_left_or_right: bool,
    settings: Augmentation,
    rng: np.random.Generator,
) -> tuple[Tensor, list[NDArray[np.float32]]]:
    """Shift and mirror a grid of cached features, with the boxes of each of its captions.

    The grid's edge is repeated into the gap that a shift leaves. A box at that edge stretches with
    it, and a shift that would push most of a box out of the picture is not made.
    """
    if not (settings.shift or settings.mirror or settings.channel_dropout):
        return grid, boxes
    rows, columns, channels = grid.shape
    cell = np.array([1 / columns, 1 / rows] * 2, np.float32)
    dx, dy = rng.integers(-settings.shift, settings.shift + 1, size=2)
    before = np.concatenate(boxes)
    at_edge = np.hstack([before[:, :2] < cell[:2] / 2, before[:, 2:] > 1 - cell[2:] / 2])
    shift = cell * np.array([dx, dy, dx, dy], np.float32)
    stretches = at_edge & (shift * [1, 1, -1, -1] > 0)
    after = np.where(stretches, before, before + shift).clip(0, 1)
    if (after[:, 2:] - after[:, :2] < (before[:, 2:] - before[:, :2]) / 2).any():
        after, dx, dy = before, 0, 0
    row = (np.arange(rows) - dy).clip(0, rows - 1)
    column = (np.arange(columns) - dx).clip(0, columns - 1)
    if rng.random() < settings.mirror and not mentions_left_or_right:
        column = column[::-1]
        after = np.stack([1 - after[:, 2], after[:, 1], 1 - after[:, 0], after[:, 3]], axis=1)
    grid = torch.from_numpy(grid.numpy()[row[:, None], column])
    if settings.channel_dropout:
        kept = (rng.random(channels) >= settings.channel_dropout) / (1 - settings.channel_dropout)
        grid *= torch.from_numpy(kept).to(grid.dtype)
    return grid, np.split(after, np.cumsum([len(own) for own in boxes])[:-1])


Ids = NDArray[np.int64]
CPU = torch.device("cpu")


class TextCache:
    """One float16 file of (tokens, width) for each input of RoBERTa.

    A file is named after the input alone, masks included, so it knows no word under a mask.
    Filling it can be stopped and resumed.
    """

    TOKENS = 1024  # in one forward pass

    def __init__(self, folder: Path, settings: TextSettings, device: torch.device = CPU) -> None:
        key = fingerprint(settings.name, revision_of(settings.name), settings.layers)
        self.folder, self.settings, self.device = folder / f"text-{key}", settings, device

    def add_to(self, batch: Batch) -> Batch:
        """The batch with its `text_states`."""
        inputs = [
            ids[real].numpy() for ids, real in zip(batch.ids, batch.attention_mask, strict=True)
        ]
        states = [fetch(self._path(ids)) for ids in inputs]
        if any(own is None for own in states):
            self._compute(self._missing(inputs))  # too few to wait for another process
            states = [fetch(self._path(ids)) for ids in inputs]
        padded = pad_sequence([torch.from_numpy(own) for own in states], batch_first=True)
        return batch._replace(text_states=padded)

    def fill(self, inputs: Iterable[Ids]) -> None:
        """Compute what is missing or damaged. Processes take turns, so that none repeats it."""
        if missing := self._missing(inputs):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                self._compute(self._missing(missing))

    def _missing(self, inputs: Iterable[Ids]) -> list[Ids]:
        distinct = {self._path(ids): ids for ids in inputs}
        return [ids for path, ids in distinct.items() if fetch(path) is None]

    @torch.no_grad()
    def _compute(self, inputs: list[Ids]) -> None:
        """Inputs of one length go together, with no padding."""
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
            for ids, own in zip(chunk, states.half().cpu().numpy(), strict=True):
                store(self._path(ids), own)

    def _path(self, ids: Ids) -> Path:
        name = hashlib.sha256(ids.astype("<i8").tobytes()).hexdigest()
        return self.folder / name[:2] / f"{name[2:24]}.npy"


def has_bfloat16() -> bool:
    """Whether this processor multiplies bfloat16 itself, which more than halves RoBERTa's time."""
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
