"""Collect image regions with the names that people gave them, and compute their features."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from octobert.core.cache import CacheKey, cached
from octobert.core.code_hash import package_code
from octobert.core.hub import revision_of
from octobert.core.settings import NamingSettings
from octobert.core.storage import fingerprint
from octobert.data.photographs import open_image
from octobert.data.records import Box, Caption, Picture, content_hash, enclosing
from octobert.data.words import word_list, words_in
from octobert.inputs.backbone import Backbone
from octobert.inputs.feature_cache import IMAGE_CODE
from octobert.inputs.pixels import View, cut

RELATIONAL = re.compile(
    r"\b(below|above|between|not|behind|under|underneath|next to"
    r"|(front|right|left|ontop|middle) of)\b"
)
POSITIONS = ("left", "top", "right", "bottom", "area", "image shape", "off centre")
SHARD, BATCH = 1024, 32  # the regions in one cache file, and in one pass through the backbone


class Referent(NamedTuple):
    """A region of an image, with the expressions that people used to refer to it."""

    picture: Picture
    box: Box  # as fractions of the image's width and height
    expressions: tuple[str, ...]

    @property
    def tested(self) -> bool:
        """Whether this is a test region. As in GOVA, the val and test splits are both tested on."""
        return self.picture.split != "train"


def referents_of(captions: Iterable[Caption]) -> list[Referent]:
    """Return the regions that tagged captions mention, each with the head nouns of its phrases.

    A phrase's region encloses all its boxes. If each box were a region, a single person could be
    named "people". The head noun is the phrase's last word, if that word is a noun.
    """
    heads: dict[tuple[Picture, Box], list[str]] = defaultdict(list)
    for caption in captions:
        nouns = {word.end: word.start for word in caption.words or () if word.tag == "NOUN"}
        for phrase in caption.phrases:
            head = caption.text[nouns.get(phrase.end, phrase.end) : phrase.end].lower()
            if head.isalpha():
                heads[caption.picture, enclosing(phrase.boxes)].append(head)
    return [Referent(picture, box, tuple(names)) for (picture, box), names in heads.items()]


def names_of(referent: Referent, vocabulary: Set[str]) -> set[str]:
    """Return the words of the `vocabulary` that a region's expressions use.

    For a test region, we skip an expression that is relational ("left of the tree") or has several
    names, because a name in it may refer to another object (section 3 of the paper).
    """
    names: set[str] = set()
    for expression in referent.expressions:
        found = words_in(expression) & vocabulary
        unclear = len(found) > 1 or RELATIONAL.search(" ".join(word_list(expression)))
        if not (referent.tested and unclear):
            names |= found
    return names


def commonest_names(referents: Iterable[Referent], nouns: Set[str], count: int) -> list[str]:
    """Return the `count` nouns that name the most training regions, most frequent first."""
    uses = Counter(name for r in referents if not r.tested for name in names_of(r, nouns))
    return sorted(uses, key=lambda name: (-uses[name], name))[:count]


def position_features(referent: Referent) -> list[float]:
    """Return the 7 `POSITIONS`. The last is the distance between centres, in half diagonals."""
    (x0, y0, x1, y1), width, height = referent.box, referent.picture.width, referent.picture.height
    away = math.hypot((x0 + x1 - 1) * width, (y0 + y1 - 1) * height) / math.hypot(width, height)
    return [x0, y0, x1, y1, (x1 - x0) * (y1 - y0), width / height, away]


def region_features(
    referents: Sequence[Referent], settings: NamingSettings, folder: Path, device: torch.device
) -> NDArray[np.float32]:
    """Compute (regions, channels + 7) features. The crops' features are cached in `folder`."""
    backbone = cache(lambda: Backbone(settings.backbone).to(device))
    made_by = settings.backbone, revision_of(settings.backbone.name), settings.crop
    code = package_code("naming/regions.py", *IMAGE_CODE)
    key = CacheKey({"the backbone or the size of the crops": made_by}, code)
    if not (crops := folder / f"crops-{key}").exists():
        key.announce(folder, "Computing the regions' features")

    def pool(shard: Sequence[Referent]) -> NDArray[np.float16]:
        batches = _crops(shard, settings.crop).split(BATCH)
        pooled = torch.cat([backbone()(b.to(device)).mean(dim=(1, 2)) for b in batches])
        return pooled.half().cpu().numpy()

    shards = []
    for start in tqdm(range(0, len(referents), SHARD), "Region features", leave=False, delay=3):
        shard = referents[start : start + SHARD]
        regions = [(content_hash(referent.picture), referent.box) for referent in shard]
        file = crops / f"{fingerprint(regions)}.npy"
        shards.append(cached(file, partial(pool, shard)))
    positions = [position_features(referent) for referent in referents]
    return np.hstack([np.concatenate(shards), positions], dtype=np.float32)


def _crops(referents: Sequence[Referent], side: int) -> Tensor:
    crops = []
    for picture, group in groupby(referents, key=lambda referent: referent.picture):
        image = open_image(picture.source)
        crops += [cut(image, View(side, side, referent.box)) for referent in group]
    return torch.stack(crops)
