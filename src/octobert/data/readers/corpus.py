"""Reading whichever kind of corpus a path holds."""

from collections.abc import Iterator
from pathlib import Path

from octobert.data.readers.coco import read_coco
from octobert.data.readers.entries import Entry, assemble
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


def read_corpus(path: str | Path) -> Corpus:
    """A Flickr30K Entities folder, a `.json` or `.jsonl` file, or a folder of such files."""
    path = Path(path)
    if is_flickr(path):
        return read_flickr(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    folder, notes = path if path.is_dir() else path.parent, Notes()
    files = _annotation_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no .json or .jsonl file. Flickr30K Entities has {LAYOUT}.")

    def entries() -> Iterator[Entry]:
        for file in files:
            yield from read_lines(file) if file.suffix.lower() in LINES else read_coco(file, notes)

    corpus = assemble(entries(), folder, notes)
    if not corpus.captions:
        raise InputError(f"{path}: holds no caption")
    return corpus


def _annotation_files(folder: Path) -> list[Path]:
    """Those in the folder itself or, as COCO keeps them, in `annotations/`."""
    paths = [*folder.glob("[!.]*"), *folder.glob("annotations/[!.]*")]
    return sorted(path for path in paths if path.suffix.lower() in (".json", *LINES))
