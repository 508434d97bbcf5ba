"""Read a corpus from a path, in whichever format it is."""

import re
from pathlib import Path

from octobert.core.errors import InputError
from octobert.core.settings import ModelSettings
from octobert.core.storage import expand_path
from octobert.data.readers.coco import read_coco
from octobert.data.readers.entries import SPLIT_NAMES, assemble
from octobert.data.readers.flickr import LAYOUT, read_flickr
from octobert.data.readers.lines import read_lines
from octobert.data.records import Corpus, Notes, Split

GENERATED, FLICKR = "generated scenes", "Flickr30K Entities"
LINES = (".jsonl", ".ndjson")


def is_flickr(path: Path) -> bool:
    return (expand_path(path) / "Sentences").is_dir()


def source_of(data: Path | None) -> str:
    """Return the name that reports give a corpus."""
    if data is None:
        return GENERATED
    return FLICKR if is_flickr(data) else "your own corpus"


def read_corpus(path: str | Path, strict: bool = True, quiet: bool = False) -> Corpus:
    """Read a corpus, and report on standard error what was left out or corrected.

    Args:
        path: A Flickr30K Entities folder, a `.json` or `.jsonl` file, or a folder of such files.
        strict: Whether a photograph whose header cannot be read is an error.
        quiet: Whether to leave out the report. The corpus's `notes` hold the same counts.

    Returns:
        The corpus, with its `pictures`, `captions` and `notes`.
    """
    path = expand_path(path)
    corpus = read_flickr(path) if is_flickr(path) else _read_json_files(path, strict)
    if not quiet:
        counts = ", ".join(f"{count:,} {name}" for name, count in corpus.counts().items())
        corpus.notes.report(f"{path.name or path} has {counts}")
    return corpus


def _read_json_files(path: Path, strict: bool) -> Corpus:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    folder, notes = path if path.is_dir() else path.parent, Notes()
    files = _annotation_files(path) if path.is_dir() else [path]
    if not files:
        split_folders = [inner for inner in sorted(path.glob("*/")) if _split_in(inner.name)]
        files = [file for inner in split_folders for file in _annotation_files(inner)]
    if not files:
        raise InputError(f"{path}: holds no .json or .jsonl file. Flickr30K Entities has {LAYOUT}.")
    entries = []
    for file in files:
        split = _split_of(file, folder, alone=len(files) == 1)
        stated = read_lines(file) if _has_lines(file) else read_coco(file, notes)
        entries += [entry._replace(split=entry.split or split) for entry in stated]
    corpus = assemble(entries, folder, notes, strict)
    if not corpus.captions:
        raise InputError(f"{path}: holds no caption")
    return corpus


def _split_of(file: Path, folder: Path, alone: bool) -> Split | None:
    """Return the split that a file's name or subfolder states.

    A file such as `my_test.jsonl` is only a trial, if no other file holds the rest of the corpus.
    """
    top = Path(file.relative_to(folder).parts[0]).stem
    split = _split_in(top) or _split_in(file.stem)
    if split == "test" and alone and top.lower() not in SPLIT_NAMES:
        others = {_split_in(other.stem) for other in _annotation_files(folder)}
        return split if others & {"train", "val"} else None
    return split


def _split_in(name: str) -> Split | None:
    named = {SPLIT_NAMES[w] for w in re.findall("[a-z]+", name.lower()) if w in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def _has_lines(file: Path) -> bool:
    """Say whether a file is JSON Lines. MMDetection's ODVG files end in `.json`."""
    with file.open("rb") as content:
        return file.suffix.lower() in LINES or b'{"filename"' in content.read(16)


def _annotation_files(folder: Path) -> list[Path]:
    """List the JSON files in a folder or, as COCO keeps them, in its `annotations/`."""
    paths = [*folder.glob("[!.]*"), *folder.glob("annotations/[!.]*")]
    return sorted(path for path in paths if path.suffix.lower() in (".json", *LINES))


def note_crowded(corpus: Corpus, model: ModelSettings) -> Corpus:
    """Note the captions with more boxes than queries, since each query matches only one box."""
    note = f"captions with more boxes than the {model.queries} queries, which match the best ones"
    for caption in corpus.captions:
        if len({box for phrase in caption.phrases for box in phrase.boxes}) > model.queries:
            corpus.notes.add(note, f"image {caption.picture.id}")
    return corpus
