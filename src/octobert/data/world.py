"""Generate a corpus of seeded scenes, with true captions that come tagged and boxed."""

import random
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from octobert.core.cache import CacheKey, cached
from octobert.core.code_hash import package_code
from octobert.core.settings import WorldSettings
from octobert.data.records import Caption, ContentWord, Corpus, Phrase, Picture, Split
from octobert.data.scenes import Cluster, draw, lay_out, plural

SPLIT_CYCLE: list[Split] = ["test", "val"]
SPLIT_CYCLE += ["train"] * 10
# 0, 1 and 2 stand for phrases. BE agrees with the first, PLACE is where the last phrase's objects
# are, and RELATION is the position of the first relative to the second.
TEMPLATES = {
    1: ["there BE 0 PLACE", "0 BE PLACE", "a picture with 0 PLACE", "we can see 0 PLACE"],
    2: [
        "0 BE RELATION 1",
        "there BE 0 RELATION 1",
        "a drawing of 0 RELATION 1",
        "0 and 1",
        "this scene shows 0 , with 1 PLACE",
    ],
    3: ["0 , 1 and 2", "0 BE RELATION 1 , with 2 PLACE", "here we have 0 RELATION 1 , and also 2"],
}


class Token(NamedTuple):
    text: str
    tag: str = ""
    lemma: str = ""


def generate_world(settings: WorldSettings, cache: Path) -> Corpus:
    """Generate the corpus, and draw into `cache` the scenes that it does not hold yet."""
    rngs = [random.Random(f"{settings.seed}/{number}") for number in range(settings.scenes)]
    scenes = [lay_out(settings.size, rng) for rng in rngs]
    code = package_code("data/world.py", "data/scenes.py")
    key = CacheKey({"the settings of `world`": settings}, code)
    folder = cache / f"scenes-{key}"
    if not folder.exists():
        key.announce(cache, "Drawing the scenes")
    pictures, captions = [], []
    for number, scene in enumerate(tqdm(scenes, "Scenes", leave=False, delay=3)):
        path, split = folder / f"{number:06}.png", SPLIT_CYCLE[number % len(SPLIT_CYCLE)]
        picture, rng = Picture(path.stem, path, settings.size, settings.size, split), rngs[number]
        pictures.append(picture)
        captions += [describe(scene, picture, rng) for _ in range(settings.captions_per_scene)]
        cached(path, partial(draw, scene, settings.size, rng))
    boxes = sum(len(cluster.boxes) for scene in scenes for cluster in scene)
    return Corpus(pictures, captions, boxes)


def describe(scene: list[Cluster], picture: Picture, rng: random.Random) -> Caption:
    """Write a true caption about some of the scene's clusters, in Flickr30K's spelling."""
    named = rng.sample(scene, min(rng.choice([1, 2, 2, 3, 3]), len(scene)))
    template = rng.choice(TEMPLATES[len(named)])
    template = template.replace("BE", "is" if len(named[0].boxes) == 1 else "are")
    template = template.replace("PLACE", _place(named[-1], picture.width))
    if len(named) > 1:
        template = template.replace("RELATION", _relation(named[0], named[1]))

    text, phrases, words = "", [], []
    for slot in template.split():
        start = len(text)
        cluster = named[int(slot)] if slot.isdigit() else None
        for token in _noun_phrase(cluster, scene, rng) if cluster else [Token(slot)]:
            if token.tag:
                end = len(text) + len(token.text)
                words.append(ContentWord(len(text), end, token.tag, token.lemma))
            text += f"{token.text} "
        if cluster:
            side = picture.width
            boxes = [(a / side, b / side, c / side, d / side) for a, b, c, d in cluster.boxes]
            phrases.append(Phrase(start, len(text) - 1, tuple(boxes)))
    return Caption(picture, f"{text.capitalize()}.", tuple(phrases), tuple(words))


def _noun_phrase(cluster: Cluster, scene: list[Cluster], rng: random.Random) -> list[Token]:
    """Return a phrase that fits this cluster and no other."""
    kind, count = cluster.kind, len(cluster.boxes)
    others = [other for other in scene if other is not cluster]
    noun, distractors = kind.name, [other for other in others if other.kind == kind]
    relatives = [other for other in others if other.kind.hypernym == kind.hypernym]
    countable = count == 1 or kind.hypernym != "food"
    distinct = all(other.colour != cluster.colour for other in relatives)
    if kind.hypernym and countable and distinct and rng.random() < 0.15:
        noun, distractors = kind.hypernym, relatives
    adjectives = [cluster.size] if cluster.size and rng.random() < 0.4 else []
    if distractors or rng.random() < 0.65:
        adjectives.append(cluster.colour)
    tokens = [Token(adjective, "ADJ", adjective) for adjective in adjectives]
    tokens.append(Token(noun if count == 1 else plural(noun), "NOUN", noun))
    if noun == "food":
        determiner = "some"
    elif count > 1:
        determiner = rng.choice([{2: "two", 3: "three"}[count]] * 3 + ["some"])
    else:
        determiner = rng.choice(
            ["an" if tokens[0].text[0] in "aeiou" else "a"] * 3 + ["the", "one"]
        )
    return [Token(determiner), *tokens]


def _centre(cluster: Cluster) -> tuple[float, float]:
    x0, y0, x1, y1 = (sum(side) / len(cluster.boxes) for side in zip(*cluster.boxes, strict=True))
    return (x0 + x1) / 2, (y0 + y1) / 2


def _place(cluster: Cluster, side: int) -> str:
    x, y = (coordinate / side - 0.5 for coordinate in _centre(cluster))
    if max(abs(x), abs(y)) < 0.13:
        return "around the middle"
    if abs(x) > abs(y):
        return "on the left" if x < 0 else "on the right"
    return "near the top" if y < 0 else "near the bottom"


def _relation(first: Cluster, second: Cluster) -> str:
    (x, y), (other_x, other_y) = _centre(first), _centre(second)
    if abs(x - other_x) > abs(y - other_y):
        return "to the left of" if x < other_x else "to the right of"
    return "above" if y < other_y else "below"
