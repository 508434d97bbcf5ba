"""Read ReferIt (Kazemzadeh et al., 2014) in either of its layouts, and find its object nouns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import PositiveInt
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from octobert.core.errors import InputError
from octobert.core.storage import expand_path, numbered_lines, read_json
from octobert.data.photographs import SUFFIXES
from octobert.data.records import Box, Caption, Picture, Split
from octobert.data.words import tag_captions, word_list
from octobert.naming.regions import Referent

EXPRESSIONS, BOXES, SIZES = "referit_query_all.json", "referit_bbox.json", "referit_imsize.json"
LISTS = "referit_trainval_imlist.txt", "referit_test_imlist.txt"
GAMES = "RealGames.txt"
GAME = re.compile(r"(\w+_\w+)\.jpg~(.*)~[^~]*~[^~]*", re.IGNORECASE)
# Words that get tagged as nouns, but mostly say where an object is, and not what it is.
PLACES = (
    "left right top bottom middle center centre corner side front back background foreground edge "
    "end part half row second third one spot portion section way picture pic photo image click "
    "rt mid leftmost rightmost lol"
)

Entry = tuple[str, list[str], Box, tuple[int, int]]  # ID_REGION, expressions, corners, image size


def read_referit(folder: str | Path) -> list[Referent]:
    """Read every region of a listed image. Any number of the photographs may be absent."""
    folder = expand_path(folder)
    if not ((folder / EXPRESSIONS).exists() or (folder / GAMES).exists()):
        raise InputError(f"{folder}: holds neither {EXPRESSIONS} nor {GAMES}")
    splits = _read_splits(folder)
    photographs = _files(folder, "images", *SUFFIXES)
    referents = []
    entries = _from_json(folder) if (folder / EXPRESSIONS).exists() else _from_masks(folder)
    for region, expressions, (x0, y0, x1, y1), (width, height) in sorted(entries):
        image = region.rpartition("_")[0]
        if image not in splits:
            raise InputError(f"{folder}: image {image} is in neither {' nor '.join(LISTS)}")
        if not (0 <= x0 <= x1 < width and 0 <= y0 <= y1 < height):
            raise InputError(f"{folder / BOXES}: the box of {region} does not fit its image")
        picture = Picture(image, photographs.get(image), width, height, splits[image])
        box = x0 / width, y0 / height, (x1 + 1) / width, (y1 + 1) / height  # corners are inclusive
        referents.append(Referent(picture, box, tuple(expressions)))
    return referents


def object_nouns(referents: Sequence[Referent], cache: Path) -> set[str]:
    """Return the words that are mostly used as nouns in training, other than the `PLACES`."""
    spoken = [(r.picture, word_list(e)) for r in referents if not r.tested for e in r.expressions]
    captions = [Caption(picture, " ".join(words), ()) for picture, words in spoken if words]
    uses = Counter(word for _, words in spoken for word in words)
    nouns = Counter(
        caption.text[word.start : word.end]
        for caption in tag_captions(captions, cache)
        for word in caption.words or ()
        if word.tag == "NOUN"
    )
    usual = {word for word, count in nouns.items() if 2 * count > uses[word] and len(word) > 2}
    return usual - set(PLACES.split())


def _read_splits(folder: Path) -> dict[str, Split]:
    """Read the paper's split, which tests on the last fifth of the test list only."""
    train, test = (
        [re.sub(r"(?i)\.jpg$", "", line) for _, line in numbered_lines(folder / name)]
        for name in LISTS
    )
    tested = set(test[len(test) * 4 // 5 :])
    return {image: "test" if image in tested else "train" for image in train + test}


def _files(folder: Path, parent: str, *suffixes: str) -> dict[str, Path]:
    paths = sorted(folder.rglob(f"{parent}/[!.]*"))
    return {path.stem: path for path in paths if path.suffix.lower() in suffixes}


def _from_json(folder: Path) -> Iterator[Entry]:
    boxes = read_json(folder / BOXES, dict[str, Box])
    sizes = read_json(folder / SIZES, dict[str, tuple[PositiveInt, PositiveInt]])
    for region, expressions in read_json(folder / EXPRESSIONS, dict[str, list[str]]).items():
        image = f"{region.rpartition('_')[0]}.jpg"
        if region not in boxes:
            raise InputError(f"{folder / BOXES}: lacks the region {region}")
        if image not in sizes:
            raise InputError(f"{folder / SIZES}: lacks the image {image}")
        yield region, expressions, boxes[region], sizes[image]


def _from_masks(folder: Path) -> Iterator[Entry]:
    masks = _files(folder, "segmentation_masks", ".mat")
    expressions = defaultdict(list)
    for number, line in numbered_lines(folder / GAMES):
        if not (game := GAME.fullmatch(line)):
            raise InputError(f"{folder / GAMES}, line {number}: must read ID_REGION.jpg~words~x~y")
        if game[1] not in masks:
            raise InputError(f"{folder / GAMES}, line {number}: {game[1]}.mat is missing")
        expressions[game[1]].append(game[2].strip())
    for region, said in expressions.items():
        try:
            mask = loadmat(masks[region])["segimg_t"]
            rows, columns = np.nonzero(mask == 0)
            box = int(columns.min()), int(rows.min()), int(columns.max()), int(rows.max())
        except (OSError, ValueError, KeyError, IndexError, MatReadError) as error:
            raise InputError(f"{masks[region]}: holds no segimg_t with a region of 0s") from error
        yield region, said, box, (mask.shape[1], mask.shape[0])
