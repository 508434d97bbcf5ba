"""A region as numbers: what its crop looks like, and where it lies."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from octobert.data.features import content_hash
from octobert.data.images import View, cut
from octobert.data.photographs import open_image
from octobert.model.backbone import Backbone
from octobert.naming.referents import Referent
from octobert.settings import NamingSettings
from octobert.storage import atomic, fingerprint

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
    shards = []
    for start in tqdm(range(0, len(referents), SHARD), "Region features", leave=False, delay=3):
        own = referents[start : start + SHARD]
        contents = [(content_hash(referent.picture), referent.box) for referent in own]
        path = folder / "crops" / f"{fingerprint(settings.backbone, settings.crop, contents)}.npy"
        if not path.exists():
            batches = _crops(own, settings.crop).split(BATCH)
            pooled = torch.cat([backbone()(b.to(device)).mean(dim=(1, 2)) for b in batches])
            with atomic(path) as scratch:
                np.save(scratch, pooled.half().cpu().numpy())
        shards.append(np.load(path))
    positions = [position_features(referent) for referent in referents]
    return np.hstack([np.concatenate(shards), positions], dtype=np.float32)


def _crops(referents: Sequence[Referent], side: int) -> Tensor:
    crops = []
    for picture, own in groupby(referents, key=lambda referent: referent.picture):
        image = open_image(picture.path)
        crops += [cut(image, View(side, side, referent.box)) for referent in own]
    return torch.stack(crops)
