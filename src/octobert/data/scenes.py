"""Lay out and draw the generated scenes. Shapes are Font Awesome Free icons (CC BY 4.0)."""

import json
import random
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

ICONS = files("fontawesomefree") / "static" / "fontawesomefree"

COLOURS = {
    "red": (214, 39, 40),
    "blue": (31, 96, 204),
    "green": (36, 150, 56),
    "yellow": (238, 204, 10),
    "black": (24, 24, 28),
    "orange": (250, 130, 20),
    "purple": (130, 60, 180),
    "brown": (122, 76, 38),
    "pink": (244, 110, 180),
}

# Hypernym: its members, from common to rare. Commas separate the groups that look alike, and
# `name:icon` gives an icon whose name differs.
CATEGORIES = {
    "animal": "dog cat horse cow, bird:crow dove, frog otter hippo dragon, spider bug worm",
    "vehicle": "car:car-side truck van:van-shuttle tractor, bicycle motorcycle, "
    "boat:sailboat ship, bus train taxi, plane helicopter rocket",
    "food": "apple:apple-whole lemon egg cookie, carrot pepper:pepper-hot pizza:pizza-slice, "
    "burger cake:cake-candles cheese",
    "tool": "hammer wrench screwdriver, pencil brush:paintbrush ruler spoon",
    "building": "house church tent castle:chess-rook",
    "instrument": "guitar, drum bell",
    None: "tree leaf feather, chair bed couch, star heart moon cloud, key anchor umbrella, "
    "book camera clock, shirt hat:hat-cowboy crown, mug:mug-saucer trophy bottle:wine-bottle flag",
}
PixelBox = tuple[int, int, int, int]
# An object's longer side, as a fraction of the scene's. Medium objects have no size word.
SIZES = {"small": (0.17, 0.21), None: (0.26, 0.32), "large": (0.39, 0.47)}


class Kind(NamedTuple):
    name: str
    icon: str
    hypernym: str | None
    look: str  # kinds with the same value look alike


def plural(noun: str) -> str:
    regular = noun + ("es" if noun.endswith(("s", "sh", "ch")) else "s")
    return {"leaf": "leaves", "trophy": "trophies"}.get(noun, regular)


def _members(hypernym: str | None) -> list[Kind]:
    return [
        Kind(entry.split(":")[0], entry.split(":")[-1], hypernym, group.strip())
        for group in CATEGORIES[hypernym].split(",")
        for entry in group.split()
    ]


# The categories take turns, so that each has common members and rare ones.
KINDS = [kind for turn in zip_longest(*map(_members, CATEGORIES)) for kind in turn if kind]
KIND_WEIGHTS = [1 / (rank + 6) for rank in range(len(KINDS))]  # Zipf-Mandelbrot


@cache
def silhouettes() -> dict[str, Image.Image]:
    """Return each kind's shape as a mask, cropped tightly so that a box around it is exact."""
    icons = json.loads((ICONS / "metadata" / "icons.json").read_bytes())
    font = ImageFont.truetype(str(ICONS / "webfonts" / "fa-solid-900.ttf"), 160)
    shapes = {}
    for kind in KINDS:
        mask = Image.new("L", (320, 320))
        ImageDraw.Draw(mask).text((40, 40), chr(int(icons[kind.icon]["unicode"], 16)), 255, font)
        shapes[kind.name] = mask.crop(mask.getbbox())
    return shapes


class Cluster(NamedTuple):
    """One to three objects of the same kind, colour and size."""

    kind: Kind
    colour: str
    size: str | None
    boxes: list[PixelBox]


def lay_out(side: int, rng: random.Random) -> list[Cluster]:
    """Place up to four clusters that do not overlap, no two alike in both kind and colour."""
    scene: list[Cluster] = []
    for _ in range(rng.choice([2, 2, 3, 3, 4])):
        kind, colour = _next_look(scene, rng)
        if any((kind, colour) == (other.kind, other.colour) for other in scene):
            continue
        count = rng.choices([1, 2, 3], [16, 3, 1])[0]
        size = rng.choice(list(SIZES) if count == 1 else ["small", None])
        shape = silhouettes()[kind.name]
        boxes: list[PixelBox] = []
        for _ in range(count):
            scale = side * rng.uniform(*SIZES[size]) / max(shape.size)
            taken = [box for cluster in scene for box in cluster.boxes] + boxes
            width, height = round(shape.width * scale), round(shape.height * scale)
            boxes += _free_place(width, height, side, taken, rng)
        if boxes:
            scene.append(Cluster(kind, colour, size, boxes))
    return scene


def _next_look(scene: list[Cluster], rng: random.Random) -> tuple[Kind, str]:
    """Sample a kind and a colour, often like an earlier cluster's, to make a distractor."""
    kind, colour = rng.choices(KINDS, KIND_WEIGHTS)[0], rng.choice(list(COLOURS))
    chance = rng.random()
    if not scene or chance > 0.36:
        return kind, colour
    other = rng.choice(scene)
    if chance < 0.12:
        return other.kind, colour
    if chance < 0.24:
        return rng.choice([alike for alike in KINDS if alike.look == other.kind.look]), colour
    return kind, other.colour


def _free_place(
    width: int, height: int, side: int, taken: list[PixelBox], rng: random.Random
) -> list[PixelBox]:
    """Find a box clear of all others. Return none if the scene is too full."""
    for _ in range(30):
        x, y = rng.randint(0, side - width), rng.randint(0, side - height)
        if all(x > x1 or x + width < x0 or y > y1 or y + height < y0 for x0, y0, x1, y1 in taken):
            return [(x, y, x + width, y + height)]
    return []


def draw(scene: list[Cluster], side: int, rng: random.Random) -> Image.Image:
    """Draw the objects, in varied shades, on a pale ground with a varied amount of clutter."""

    def pale(low: int, high: int) -> tuple[int, ...]:
        level = rng.randint(low, high)
        return tuple(level + rng.randint(-9, 9) for _ in range(3))

    image = Image.new("RGB", (side, side), pale(222, 246))
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, rng.randint(side // 3, side), side, side), pale(205, 235))
    marks: list[Callable[..., None]] = [pen.ellipse, pen.rectangle, pen.line]
    for _ in range(rng.randint(0, 10)):
        x, y = rng.randrange(side), rng.randrange(side)
        extent = x, y, x + rng.randint(2, side // 6), y + rng.randint(2, side // 6)
        rng.choice(marks)(extent, pale(170, 215))
    for cluster in scene:
        for x0, y0, x1, y1 in cluster.boxes:
            mask = silhouettes()[cluster.kind.name].resize((x1 - x0, y1 - y0))
            colour = COLOURS[cluster.colour]
            shade = tuple(max(0, min(255, level + rng.randint(-16, 16))) for level in colour)
            image.paste(shade, (x0, y0), ImageOps.mirror(mask) if rng.random() < 0.5 else mask)
    return image
