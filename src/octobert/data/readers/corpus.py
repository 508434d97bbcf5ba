"""Reading whichever kind of corpus a path holds."""

from collections.abc import Iterator
from pathlib import Path

from octobert.data.readers.coco import read_coco
from octobert.data.readers.entries import Entry, assemble, split_in
from octobert.data.readers.flickr import LAYOUT, read_flickr
from octobert.data.readers.lines import read_lines
from octobert.data.records import Corpus, Notes
from octobert.errors import InputError

GENERATED, FLICKR = "generated scenes", "Flickr30K Entities"
LINES = (".jsonl", ".ndjson")


def is_flickr(path: Path) -> bool:
    return (path / "Sentences").is_dir()


def source_of(data: Path | None) -> str:
    """What to call a corpus."""
    if data is None:
        return GENERATED
    return FLICKR if is_flickr(data) else "your own corpus"


def read_corpus(path: str | Path, strict: bool = True) -> Corpus:
    """A Flickr30K Entities folder, a `.json` or `.jsonl` file, or a folder of such files.

    Unless `strict`, a photograph that cannot be opened is left for the caller to find.
    """
    path = Path(path)
    if is_flickr(path):
        return read_flickr(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    folder, notes = path if path.is_dir() else path.parent, Notes()
    files = _annotation_files(path) if path.is_dir() else [path]
    files = files or [
        file
        for own in sorted(path.glob("*/"))
        if split_in(own.name)
        for file in _annotation_files(own)
    ]
    if not files:
        raise InputError(f"{path}: holds no .json or .jsonl file. Flickr30K Entities has {LAYOUT}.")

    def entries() -> Iterator[Entry]:
        for file in files:
            yield from read_lines(file) if _has_lines(file) else read_coco(file, notes)

    corpus = assemble(entries(), folder, notes, strict)
    if not corpus.captions:
        raise InputError(f"{path}: holds no caption")
    return corpus


def _has_lines(file: Path) -> bool:
    """MMDetection's ODVG files end in `.json`."""
    with file.open("rb") as content:
        return file.suffix.lower() in LINES or content.read(11) == b'{"filename"'


def _annotation_files(folder: Path) -> list[Path]:
    """Those in the folder itself or, as COCO keeps them, in `annotations/`."""
    paths = [*folder.glob("[!.]*"), *folder.glob("annotations/[!.]*")]
    return sorted(path for path in paths if path.suffix.lower() in (".json", *LINES))
