"""Frozen detectors, which propose regions without reading the caption.

An image's regions are a (regions, 4 + channels) tensor. Each row is a box (centre x, centre y,
width, height, as fractions) and then its features. Rows of zeros are padding.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor, nn
from torchvision.ops import box_convert, roi_align
from transformers import AutoModelForObjectDetection

from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code
from octobert.core.errors import InputError
from octobert.core.hub import load_config, load_transformer, revision_of
from octobert.core.settings import BLOBS, DetectorSettings, ModelSettings
from octobert.data.records import Picture
from octobert.inputs.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone
from octobert.inputs.feature_cache import IMAGE_CODE, FeatureCache
from octobert.inputs.pixels import View, read_pixels

PALE = 150  # in generated scenes, the background is brighter than this in all three channels
BLOB_GRID = 2  # a blob's features are pooled to a square grid with this side


def region_channels(settings: ModelSettings) -> int:
    """Return the number of features that describe each region."""
    assert settings.detector is not None
    if settings.detector.name != BLOBS:
        return int(load_config(settings.detector.name).d_model)
    return BLOB_GRID**2 * Backbone(settings.backbone).channels


def blob_regions(pixels: Tensor, grid: Tensor, count: int) -> Tensor:
    """Find the largest connected shapes in a generated scene, and pool their backbone features.

    A detector trained on photographs has never seen such drawings. `pixels` is (height, width, 3)
    bytes, and `grid` is (rows, columns, channels).
    """
    ink = (pixels.amin(dim=-1) < PALE).numpy()
    closed = ink | ndimage.binary_closing(ink, np.ones((3, 3)))
    labels, _ = ndimage.label(closed)
    spans = ndimage.find_objects(labels)
    corners = torch.tensor([[x.start, y.start, x.stop, y.stop] for y, x in spans]).view(-1, 4)
    corners = corners / torch.tensor([ink.shape[1], ink.shape[0]] * 2)
    areas = (corners[:, 2:] - corners[:, :2]).prod(dim=1)
    corners = corners[areas.argsort(descending=True)[:count]]
    if len(corners) == 0:
        corners = torch.tensor([[0.0, 0.0, 1.0, 1.0]])
    on_grid = corners * torch.tensor([grid.shape[1], grid.shape[0]] * 2)
    pooled = roi_align(grid.float().movedim(-1, 0)[None], [on_grid], BLOB_GRID, aligned=True)
    regions = torch.cat([box_convert(corners, "xyxy", "cxcywh"), pooled.flatten(1)], dim=1)
    return F.pad(regions, (0, 0, 0, count - len(regions)))


class Detr(nn.Module):
    """DETR's most confident boxes, each with its decoder state. Its class labels are dropped."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        self.count = settings.regions
        self.body = load_transformer(settings.name, True, kind=AutoModelForObjectDetection).eval()

    @torch.no_grad()
    def forward(self, pixels: Tensor) -> Tensor:
        """Turn (batch, height, width, 3) bytes into (batch, regions, 4 + channels) regions."""
        mean, std = (torch.tensor(x, device=pixels.device) for x in (IMAGENET_MEAN, IMAGENET_STD))
        found = self.body(((pixels / 255 - mean) / std).movedim(-1, 1))
        no_object = found.logits.softmax(dim=-1)[..., -1]
        best = no_object.argsort(dim=1)[:, : self.count]
        regions = torch.cat([found.pred_boxes, found.last_hidden_state], dim=-1)
        return regions.take_along_dim(best[..., None], dim=1)


class RegionCache(FeatureCache):
    """One file of (regions, 4 + channels) for each image. Blobs pool features from `grids`."""

    TASK = "Detecting regions"

    def __init__(self, folder: Path, settings: ModelSettings, grids: FeatureCache | None) -> None:
        super().__init__(folder, settings, grids.precision if grids else torch.float32)
        assert settings.detector is not None
        self.detector, self.grids = settings.detector, grids
        name = self.detector.name
        weights = self.folder.name if name == BLOBS else revision_of(name)
        inputs = {"the detector's settings": self.detector, "the detector's weights": weights}
        self.key = CacheKey(inputs, package_code("baselines/detector.py", *IMAGE_CODE))
        self.folder = folder / f"regions-{self.key}"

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


def cache_for(folder: Path, settings: ModelSettings, precision: torch.dtype) -> FeatureCache | None:
    """Open the cache that a model reads in place of pixels. Return None if it reads pixels."""
    grids = FeatureCache(folder, settings, precision) if settings.image.square else None
    return RegionCache(folder, settings, grids) if settings.detector else grids
