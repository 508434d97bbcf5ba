"""Read Flickr30K Entities, laid out as it is distributed."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from pathlib import Path
from unicodedata import normalize

from lxml import etree

from octobert.core.errors import InputError, located
from octobert.core.storage import expand_path, numbered_lines, read_text
from octobert.data.photographs import SUFFIXES
from octobert.data.readers.entries import SPLITS, checked, corrected_box
from octobert.data.records import Box, Caption, Corpus, Notes, Phrase, Picture, Split

PHRASE = re.compile(r"\[/EN#(\d+)(?:/\w+)+ ([^\[\]]+?) ?\]")
LAYOUT = "Sentences/, Annotations/, train.txt, val.txt, test.txt and flickr30k-images/"


def read_flickr(folder: str | Path, only: Set[str] | None = None) -> Corpus:
    """Read every annotation in `folder`, or `only` some images'. Any photograph may be absent."""
    folder = expand_path(folder)
    for needed in (folder, folder / "Sentences", folder / "Annotations"):
        if not needed.is_dir():
            raise InputError(f"{needed}: no such folder. Flickr30K Entities has {LAYOUT}.")
    splits, notes = _read_splits(folder), Notes()
    sentences = _files(folder / "Sentences", [".txt"], notes)
    annotations = _files(folder / "Annotations", [".xml"], notes)
    photographs = _photographs(folder, notes)
    if not sentences:
        raise InputError(f"{folder / 'Sentences'}: holds no .txt file")
    if unpaired := sorted(sentences.keys() ^ annotations.keys()):
        image = unpaired[0]
        missing = f"Annotations/{image}.xml" if image in sentences else f"Sentences/{image}.txt"
        raise InputError(f"{folder / missing}: no such file. Each image needs both of its files.")

    for note, images in {
        "annotated images in no split list, left out": sentences.keys() - splits.keys(),
        "listed images with no annotation, left out": splits.keys() - sentences.keys(),
        "photographs with no annotation, left out": photographs.keys() - sentences.keys(),
        "images with no photograph, not used": (sentences.keys() & splits) - photographs.keys(),
    }.items():
        for image in sorted(images):
            notes.add(note, f"image {image}")
    pictures, captions, boxes = [], [], 0
    for image in sorted(sentences.keys() & splits.keys() & (only or splits.keys())):
        width, height, chains, count = _read_annotation(annotations[image], notes)
        picture = Picture(image, photographs.get(image), width, height, splits[image])
        pictures.append(picture)
        captions += _read_sentences(sentences[image], picture, chains, notes)
        boxes += count
    return Corpus(pictures, captions, boxes, notes)


def _photographs(folder: Path, notes: Notes) -> dict[str, Path]:
    """Find the photographs. Copies of the data set rename their folder, and Kaggle's nests it."""
    for name in ("flickr30k-images", "flickr30k_images", "images", "Images"):
        sub = folder / name
        if found := sub.is_dir() and (_files(sub, SUFFIXES, notes) or _photographs(sub, notes)):
            return found
    return {}


def _files(folder: Path, suffixes: Sequence[str], notes: Notes) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        if path.name.startswith(".") or path.suffix.lower() not in suffixes or path.stem in files:
            notes.add("stray files, ignored", str(path))
        else:
            files[path.stem] = path
    return files


def _read_splits(folder: Path) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for split in SPLITS:
        path = folder / f"{split}.txt"
        for number, line in numbered_lines(path):
            image = re.sub(r"(?i)\.jpe?g$", "", line)
            if splits.setdefault(image, split) != split:
                raise InputError(f"{path}, line {number}: {image} is also in {splits[image]}.txt")
    return splits


def _read_annotation(path: Path, notes: Notes) -> tuple[int, int, dict[str, list[Box]], int]:
    """Read the image's width and height, the boxes of each chain id, and the number of boxes."""

    def fault(element: etree._Element, message: str) -> InputError:
        return InputError(f"{path}, line {element.sourceline}: {message}")

    def number(parent: etree._Element, name: str) -> int:
        element = parent.find(name)
        if element is None:
            raise fault(parent, f"<{parent.tag}> lacks {name}")
        try:
            return int(element.text or "")
        except ValueError:
            raise fault(element, f"{name} is {element.text!r}, not a whole number") from None

    try:
        root = etree.fromstring(read_text(path).encode(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: malformed XML ({error.msg})") from error
    width, height = number(root, "size/width"), number(root, "size/height")
    if width < 1 or height < 1:
        raise fault(root.find("size"), f"the size is {width}×{height}")

    chains, count = defaultdict(list), 0
    for element in root.iterfind("object/bndbox"):
        x0, y0, x1, y1 = (number(element, name) for name in ("xmin", "ymin", "xmax", "ymax"))
        names = [(name.text or "").strip() for name in element.getparent().iterfind("name")]
        if not names or not all(name.isdecimal() for name in names):
            raise fault(element.getparent(), "<object> needs a chain number in each <name>")
        # Corners count from 1 and are inclusive.
        corners = x0 - (x0 <= x1), y0 - (y0 <= y1), x1 - (x0 > x1), y1 - (y0 > y1)
        if box := corrected_box(
            corners, width, height, notes, f"{path}, line {element.sourceline}"
        ):
            for name in names:
                chains[name].append(box)
        count += 1
    return width, height, chains, count


def _read_sentences(
    path: Path, picture: Picture, chains: dict[str, list[Box]], notes: Notes
) -> list[Caption]:
    captions = []
    for number, line in numbered_lines(path):
        text, *rest = PHRASE.split(" ".join(normalize("NFC", line).replace("\0", " ").split()))
        phrases = []
        for chain, phrase, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if chain in chains:
                phrases.append(Phrase(len(text), len(text) + len(phrase), tuple(chains[chain])))
            text += phrase + after
        if "[" in text or "]" in text:
            raise InputError(f"{path}, line {number}: a phrase must read [/EN#ID/TYPE words]")
        with located(place := f"{path}, line {number}"):
            captions.append(checked(Caption(picture, text, tuple(phrases)), notes, place))
    if not captions:
        raise InputError(f"{path}: holds no caption")
    return captions
