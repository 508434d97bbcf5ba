"""The cache of the frozen image encoder's output, which all variants and seeds share."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from octobert.core.cache import CacheKey, cached, store
from octobert.core.code_hash import package_code
from octobert.core.devices import CPU
from octobert.core.hub import revision_of
from octobert.core.precision import computing_in, fast_products, name_of
from octobert.core.settings import ModelSettings
from octobert.data.records import Picture, content_hash
from octobert.inputs.backbone import Backbone
from octobert.inputs.pixels import read_pixels, whole_view
from octobert.inputs.shard_store import map_array

# The files that turn an image into features.
IMAGE_CODE = (
    "core/hub.py",
    "data/photographs.py",
    "inputs/backbone.py",
    "inputs/feature_cache.py",
    "inputs/pixels.py",
)


class FeatureCache:
    """One float16 file of (rows, columns, channels) features for each image, named by its hash.

    Filling the cache can be stopped and resumed. The first grids that are read stay in memory, up
    to `HELD_BYTES`, so callers must not change them. The encoder computes in `precision`, and so
    does the text encoder whose cache lies beside this one.
    """

    TASK = "Computing image features"
    HELD_BYTES = 2**28

    def __init__(
        self, folder: Path, settings: ModelSettings, precision: torch.dtype = torch.float32
    ) -> None:
        self.settings, self.root, self.precision = settings, folder, precision
        inputs = {
            "the backbone's settings": settings.backbone,
            "the backbone's revision": revision_of(settings.backbone.name),
            "the image size": settings.image.square,
            "the precision": name_of(precision),
        }
        self.key = CacheKey(inputs, package_code(*IMAGE_CODE))
        self.folder = folder / f"features-{self.key}"
        self._paths: dict[Picture, Path] = {}
        self._checked: set[Picture] = set()  # a file that is lost later is remade when it is read
        self._held: dict[Path, NDArray[np.float16]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the encoder and the held grids behind when this is sent to a spawned worker."""
        state: dict[str, Any] = self.__dict__ | {"_held": {}}
        state.pop("_on_cpu", None)
        return state

    def __getitem__(self, picture: Picture) -> Tensor:
        path = self._path(picture)
        if (grid := self._held.get(path)) is None:
            grid = cached(path, lambda: self._on_cpu([picture])[0].half().numpy())
            if len(self._held) * grid.nbytes < self.HELD_BYTES:
                self._held[path] = grid
        return torch.from_numpy(grid)

    def fill(self, pictures: Iterable[Picture], device: torch.device, batch_size: int = 16) -> int:
        """Compute the features that are missing or damaged, and return their number."""
        unchecked = [p for p in dict.fromkeys(pictures) if p not in self._checked]
        missing = [p for p in unchecked if map_array(self._path(p)) is None]
        self._checked.update(unchecked)
        if not missing:
            return 0
        self.key.announce(self.root, self.TASK)
        encode = self.encoder(device)
        size = min(batch_size, 8) if device.type == "cpu" else batch_size
        for start in tqdm(range(0, len(missing), size), self.TASK, leave=False, delay=3):
            chunk = missing[start : start + size]
            for picture, grid in zip(chunk, encode(chunk).half().cpu(), strict=True):
                store(self._path(picture), grid.contiguous().numpy())
        return len(missing)

    def encoder(self, device: torch.device) -> Callable[[list[Picture]], Tensor]:
        """Load the backbone, and return a function that computes some images' features."""
        backbone, image = Backbone(self.settings.backbone).to(device), self.settings.image

        def encode(pictures: list[Picture]) -> Tensor:
            pixels = torch.stack([read_pixels(p, whole_view(p, image)) for p in pictures])
            with computing_in(self.precision, device), fast_products(device, self.precision):
                return backbone(pixels.to(device))

        return encode

    @cached_property
    def _on_cpu(self) -> Callable[[list[Picture]], Tensor]:
        return self.encoder(CPU)

    def _path(self, picture: Picture) -> Path:
        if picture not in self._paths:
            self._paths[picture] = self.folder / f"{content_hash(picture)}.npy"
        return self._paths[picture]
