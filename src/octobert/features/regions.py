"""The cache of a frozen detector's regions."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from octobert.data.images import View, read_pixels
from octobert.data.records import Picture
from octobert.errors import InputError
from octobert.features.images import FeatureCache
from octobert.hub import revision_of
from octobert.model.baselines.detector import Detr, blob_regions
from octobert.settings import BLOBS, ModelSettings
from octobert.storage import fingerprint


class RegionCache(FeatureCache):
    """One file of (regions, 4 + channels) per picture. Blobs pool their features from `grids`."""

    TASK = "Detecting regions"

    def __init__(self, folder: Path, settings: ModelSettings, grids: FeatureCache | None) -> None:
        super().__init__(folder, settings)
        assert settings.detector is not None
        self.detector, self.grids = settings.detector, grids
        name = self.detector.name
        weights = self.folder.name if name == BLOBS else revision_of(name)
        self.folder = folder / f"regions-{fingerprint(self.detector, weights)}"

    def encoder(self, device: torch.device) -> Callable[[list[Picture]], Tensor]:
        view, grids = View(self.detector.size, self.detector.size), self.grids
        if self.detector.name != BLOBS:
            detr = Detr(self.detector).to(device)
            return lambda chunk: detr(torch.stack([read_pixels(p, view) for p in chunk]).to(device))
        if grids is None:
            raise InputError(f"The detector {BLOBS} needs cached features: set model.image.square")
        return lambda chunk: torch.stack(
            [blob_regions(read_pixels(p, view), grids[p], self.detector.regions) for p in chunk]
        )


def cache_for(folder: Path, settings: ModelSettings) -> FeatureCache | None:
    """What a model reads in place of pixels, if anything. It starts as full as the folder is."""
    grids = FeatureCache(folder, settings) if settings.image.square else None
    return RegionCache(folder, settings, grids) if settings.detector else grids
