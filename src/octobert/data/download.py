"""Build the Flickr30K Entities folder from URLs, archives or folders."""

import re
import sys
from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from tqdm import tqdm

from octobert.core.archives import (
    ARCHIVE_ERRORS,
    ARCHIVE_SUFFIXES,
    Member,
    archive_members,
    members_of,
)
from octobert.core.errors import InputError
from octobert.core.storage import expand_path, fingerprint, lock
from octobert.core.transfer import fetch_url
from octobert.data.photographs import SUFFIXES
from octobert.data.records import Notes

REPOSITORY = "https://github.com/BryanPlummer/flickr30k_entities"
ANNOTATIONS = f"{REPOSITORY}/raw/master"
FORM = "http://hockenmaier.cs.illinois.edu/DenotationGraph/"
TERMS = f"""\
The terms of Flickr30K Entities, in summary:
- The data is for non-commercial research and education only.
- The photographs belong to their photographers, and your use must follow Flickr's terms of use.
- If you publish results, cite both Plummer et al. (2017) and Young et al. (2014).
The owners state the terms at {REPOSITORY}
"""
SPLIT_LISTS = ("train.txt", "val.txt", "test.txt")
INNER_ARCHIVE, PHOTOGRAPHS, DOWNLOADS = "annotations.zip", "flickr30k-images", "downloads"
SAFE_NAME = re.compile(r"\w[\w .()-]*")

# Says where in the folder a file belongs, from its path in the source. None leaves it out.
Destination = Callable[[PurePosixPath], str | None]


def download_flickr(folder: Path, annotations: str, images: str) -> None:
    """Put the annotations and the photographs into `folder`. No existing file is replaced."""
    for source in (annotations, images):
        if not _is_url(source) and not expand_path(source).exists():
            raise InputError(f"{source}: is not a file, a folder, or an http or https URL")
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Give a folder for the data.")
    downloads = folder / DOWNLOADS
    with lock(folder / ".download.lock"):
        found = _unpack(_fetch_annotations(annotations, downloads), folder, _annotation_path)
        if missing := [n for n in ("Sentences", "Annotations", *SPLIT_LISTS) if n not in found]:
            raise InputError(
                f"{annotations}: lacks {', '.join(missing)}. It should hold train.txt, val.txt, "
                f"test.txt and {INNER_ARCHIVE}, which contains Sentences and Annotations."
            )
        if not _unpack(_fetch(images, downloads), folder, _photograph_path):
            raise InputError(f"{images}: holds no photograph. Give an archive or a folder of them.")
    if downloads.is_dir():
        print(f"You may delete {downloads}, which holds the downloaded files.", file=sys.stderr)


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _fetch(source: str, downloads: Path) -> Path:
    """Return the local path of a source, after downloading it if it is the URL of an archive."""
    if not _is_url(source):
        return expand_path(source)
    fetch_url(source, path := downloads / fingerprint(source))
    return path


def _fetch_annotations(source: str, downloads: Path) -> Path:
    """Do the same for the annotations, whose URL may also be that of a folder with four files."""
    if not _is_url(source) or urlsplit(source).path.lower().endswith(ARCHIVE_SUFFIXES):
        return _fetch(source, downloads)
    url, local = urlsplit(source), downloads / fingerprint(source)
    for name in (*SPLIT_LISTS, INNER_ARCHIVE):
        fetch_url(url._replace(path=f"{url.path.rstrip('/')}/{name}").geturl(), local / name)
    return local


def _annotation_path(path: PurePosixPath) -> str | None:
    if path.name in SPLIT_LISTS:
        return path.name
    if (path.parent.name, path.suffix) in (("Sentences", ".txt"), ("Annotations", ".xml")):
        return f"{path.parent.name}/{path.name}"
    return None


def _photograph_path(path: PurePosixPath) -> str | None:
    return f"{PHOTOGRAPHS}/{path.name}" if path.suffix.lower() in SUFFIXES else None


def _unpack(source: Path, folder: Path, destination: Destination) -> set[str]:
    """Copy a source's files into the folder. Return the top-level names that they went to."""
    notes = Notes()
    try:
        found = _copy(members_of(source), folder, destination, notes)
    except ARCHIVE_ERRORS as error:
        downloaded = source.parent == folder / DOWNLOADS
        advice = (
            " If the URL is right, delete this and run the command again." if downloaded else ""
        )
        raise InputError(
            f"{source}: could not be read as a zip or tar archive ({error}).{advice}"
        ) from error
    notes.report(f"While unpacking {source}")
    return found


def _copy(
    members: Iterable[Member], folder: Path, destination: Destination, notes: Notes
) -> set[str]:
    """Copy files by their last names alone, so that nothing is written outside the folder."""
    found = set()
    for name, read in tqdm(members, "Unpacking", unit=" files", leave=False, delay=1):
        path = PurePosixPath(name.replace("\\", "/"))
        if "__MACOSX" in path.parts or path.name.startswith("."):
            continue
        if read is None or not SAFE_NAME.fullmatch(path.name):
            notes.add("links and files with unusable names, left out", repr(name))
        elif path.name == INNER_ARCHIVE and destination is _annotation_path:
            inner = (m for m in archive_members(BytesIO(read())) if INNER_ARCHIVE not in m.name)
            found |= _copy(inner, folder, destination, notes)
        elif target := destination(path):
            _write_new(folder / target, read(), notes)
            found.add(target.partition("/")[0])
        else:
            notes.add("files that are not needed, left out", repr(name))
    return found


def _write_new(path: Path, content: bytes, notes: Notes) -> None:
    """Write a whole file or none. Unlike `atomic`, this does not sync each of 95,000 files."""
    if path.exists():
        if path.read_bytes() != content:
            notes.add("files that differ from one already in the folder, left out", str(path))
        return
    path.parent.mkdir(exist_ok=True)
    partial = path.with_name(".partial")
    partial.write_bytes(content)
    partial.replace(path)
