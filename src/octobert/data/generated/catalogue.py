"""The things and colours of the generated world. Shapes are Font Awesome Free icons (CC BY 4.0)."""

import json
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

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

# Hypernym: its members, from common to rare. Commas part the groups that look alike, and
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


class Kind(NamedTuple):
    name: str
    icon: str
    hypernym: str | None
    look: str  # kinds that share this look alike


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
    """Each kind's shape as a mask, cropped to its ink so that a box around it is exact."""
    icons = json.loads((ICONS / "metadata" / "icons.json").read_bytes())
    font = ImageFont.truetype(str(ICONS / "webfonts" / "fa-solid-900.ttf"), 160)
    shapes = {}
    for kind in KINDS:
        mask = Image.new("L", (320, 320))
        ImageDraw.Draw(mask).text((40, 40), chr(int(icons[kind.icon]["unicode"], 16)), 255, font)
        shapes[kind.name] = mask.crop(mask.getbbox())
    return shapes
