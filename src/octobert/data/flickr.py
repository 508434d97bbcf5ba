"""The reader for Flickr30K Entities, laid out as it is distributed."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from unicodedata import normalize

from lxml import etree

from octobert.data.records import Box, Caption, Corpus, Phrase, Picture, Split
from octobert.errors import InputError
from octobert.storage import numbered_lines, read_text

PHRASE = re.compile(r"\[/EN#(\d+)(?:/\w+)+ ([^\[\]]+?) ?\]")
LAYOUT = "Sentences/, Annotations/, train.txt, val.txt, test.txt and flickr30k-images/"
SPLITS: tuple[Split, ...] = ("train", "val", "test")


def read_flickr(folder: Path) -> Corpus:
    """Read every annotation in `folder`. Any number of the photographs may be absent."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Flickr30K Entities has {LAYOUT}.")
    for name in ("Sentences", "Annotations"):
        if not (folder / name).is_dir():
            raise InputError(f"{folder / name}: no such folder. Flickr30K Entities has {LAYOUT}.")
    splits = _read_splits(folder)
    sentences = _files(folder / "Sentences", ".txt")
    annotations = _files(folder / "Annotations", ".xml")
    photographs = _files(folder / "flickr30k-images", ".jpg", ".jpeg", ".png")
    if not sentences:
        raise InputError(f"{folder / 'Sentences'}: holds no .txt file")
    if unpaired := sorted(sentences.keys() ^ annotations.keys()):
        image = unpaired[0]
        missing = f"Annotations/{image}.xml" if image in sentences else f"Sentences/{image}.txt"
        raise InputError(f"{folder / missing}: no such file, though its other half is there")

    notes = Counter(
        {
            "annotated images in no split list, left out": len(sentences.keys() - splits.keys()),
            "listed images with no annotation, left out": len(splits.keys() - sentences.keys()),
            "photographs with no annotation, left out": len(photographs.keys() - sentences.keys()),
        }
    )
    pictures, captions, boxes = [], [], 0
    for image in sorted(sentences.keys() & splits.keys()):
        width, height, chains, count = _read_annotation(annotations[image], notes)
        picture = Picture(image, photographs.get(image), width, height, splits[image])
        pictures.append(picture)
        captions += _read_sentences(sentences[image], picture, chains)
        boxes += count
    notes["images with no photograph, not used"] = sum(p.path is None for p in pictures)
    notes["captions with no box, used for words alone"] = sum(not c.phrases for c in captions)
    return Corpus(pictures, captions, boxes, +notes)


def _files(folder: Path, *suffixes: str) -> dict[str, Path]:
    paths = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in paths if path.suffix.lower() in suffixes}


def _read_splits(folder: Path) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for split in SPLITS:
        path = folder / f"{split}.txt"
        for number, line in numbered_lines(path):
            image = re.sub(r"(?i)\.jpg$", "", line)
            if splits.setdefault(image, split) != split:
                raise InputError(f"{path}, line {number}: {image} is also in {splits[image]}.txt")
    return splits


def _read_annotation(path: Path, notes: Counter[str]) -> tuple[int, int, dict[str, list[Box]], int]:
    """The image's width and height, the boxes of each chain id, and the number of boxes."""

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
        left, top, right, bottom = max(x0, 1), max(y0, 1), min(x1, width), min(y1, height)
        if left > right or top > bottom:
            raise fault(element, f"the box ({x0}, {y0}, {x1}, {y1}) covers no pixel of the image")
        notes["boxes past the border, clipped"] += (left, top, right, bottom) != (x0, y0, x1, y1)
        names = [(name.text or "").strip() for name in element.getparent().iterfind("name")]
        if not names or not all(name.isdecimal() for name in names):
            raise fault(element.getparent(), "<object> needs a chain number in each <name>")
        # Corners count from 1 and are inclusive.
        box = (left - 1) / width, (top - 1) / height, right / width, bottom / height
        for name in names:
            chains[name].append(box)
        count += 1
    return width, height, chains, count


def _read_sentences(path: Path, picture: Picture, chains: dict[str, list[Box]]) -> list[Caption]:
    captions = []
    for number, line in numbered_lines(path):
        text, *rest = PHRASE.split(" ".join(normalize("NFC", line).split()))
        phrases = []
        for chain, phrase, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if chain in chains:
                phrases.append(Phrase(len(text), len(text) + len(phrase), tuple(chains[chain])))
            text += phrase + after
        if "[" in text or "]" in text:
            raise InputError(f"{path}, line {number}: a phrase must read [/EN#ID/TYPE words]")
        captions.append(Caption(picture, text, tuple(phrases)))
    if not captions:
        raise InputError(f"{path}: holds no caption")
    return captions
