"""A tiny naming task on a few annotated photographs, for illustrations that may be published."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from octobert.core.settings import Profile
from octobert.data.records import Box, Caption, Picture
from octobert.naming.regions import Referent, region_features
from octobert.naming.task import Regions, Task, word_vectors

CROPS_PER_REGION = 8
MAX_TRIM = 0.25  # the largest fraction of a box that a training crop loses on each side


def sample_referents(captions: Iterable[Caption]) -> list[Referent]:
    """Return the first box of every phrase, named by the last word of each phrase that has it."""
    names: dict[tuple[Picture, Box], list[str]] = defaultdict(list)
    for caption in captions:
        for start, end, boxes in caption.phrases:
            names[caption.picture, boxes[0]].append(caption.text[start:end].split()[-1])
    return [Referent(*region, tuple(dict.fromkeys(given))) for region, given in names.items()]


def sample_task(referents: Sequence[Referent], profile: Profile, cache: Path) -> Task:
    """Build a task that trains on random crops of some regions, and tests on the whole regions.

    Both sides show the same objects, so the task can illustrate the models but not evaluate them.
    """
    names = sorted({name for referent in referents for name in referent.expressions})
    vectors = word_vectors(profile, names)
    words = [name for name in names if name in vectors]

    def regions(chosen: list[Referent]) -> Regions:
        features = region_features(chosen, profile.naming, cache, torch.device("cpu"))
        named = np.array([[word in referent.expressions for word in words] for referent in chosen])
        return Regions(chosen, features, named).named_by(named)

    rng = np.random.default_rng(0)
    crops = [_random_crop(referent, rng) for referent in referents for _ in range(CROPS_PER_REGION)]
    matrix = np.stack([vectors[word] for word in words])
    return Task(words, matrix, regions(crops), regions(list(referents)))


def _random_crop(referent: Referent, rng: np.random.Generator) -> Referent:
    x0, y0, x1, y1 = referent.box
    left, right = rng.uniform(0, MAX_TRIM * (x1 - x0), 2).tolist()
    top, bottom = rng.uniform(0, MAX_TRIM * (y1 - y0), 2).tolist()
    return referent._replace(box=(x0 + left, y0 + top, x1 - right, y1 - bottom))
