"""A region as numbers: what its crop looks like, and where it lies."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from octobert.cache import cached
from octobert.data.images import View, cut
from octobert.data.keys import content_hash
from octobert.data.photographs import open_image
from octobert.hub import revision_of
from octobert.model.backbone import Backbone
from octobert.naming.referents import Referent
from octobert.settings import NamingSettings
from octobert.storage import fingerprint

POSITIONS = ("left", "top", "right", "bottom", "area", "image shape", "off centre")
SHARD, BATCH = 1024, 32  # regions in a file, and in a pass through the backbone


def position_features(referent: Referent) -> list[float]:
    """The 7 `POSITIONS`. The last is the distance between the centres, over half the diagonal."""
    (x0, y0, x1, y1), width, height = referent.box, referent.picture.width, referent.picture.height
    away = math.hypot((x0 + x1 - 1) * width, (y0 + y1 - 1) * height) / math.hypot(width, height)
    return [x0, y0, x1, y1, (x1 - x0) * (y1 - y0), width / height, away]


def region_features(
    referents: Sequence[Referent], settings: NamingSettings, folder: Path, device: torch.device
) -> NDArray[np.float32]:
    """(regions, channels + 7). The crops' part is kept in `folder`, so a stopped call resumes."""
    backbone = cache(lambda: Backbone(settings.backbone).to(device))
    made_by = settings.backbone, revision_of(settings.backbone.name), settings.crop

    def pool(own: Sequence[Referent]) -> NDArray[np.float16]:
        batches = _crops(own, settings.crop).split(BATCH)
        pooled = torch.cat([backbone()(b.to(device)).mean(dim=(1, 2)) for b in batches])
        return pooled.half().cpu().numpy()

    shards = []
    for start in tqdm(range(0, len(referents), SHARD), "Region features", leave=False, delay=3):
        own = referents[start : start + SHARD]
        key = fingerprint(made_by, [(content_hash(r.picture), r.box) for r in own])
        shards.append(cached(folder / "crops" / f"{key}.npy", partial(pool, own)))
    positions = [position_features(referent) for referent in referents]
    return np.hstack([np.concatenate(shards), positions], dtype=np.float32)


def _crops(referents: Sequence[Referent], side: int) -> Tensor:
    crops = []
    for picture, own in groupby(referents, key=lambda referent: referent.picture):
        image = open_image(picture.path)
        crops += [cut(image, View(side, side, referent.box)) for referent in own]
    return torch.stack(crops)
