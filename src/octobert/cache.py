"""The one way in which a result is reused: as a file named after all that made it.

An entry that is missing or damaged is made again, so a cache is always safe to delete.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octobert.storage import atomic


def _read_png(path: Path) -> None:
    with Image.open(path) as image:
        image.verify()


# Each suffix's writer, and a reader that fails on a file that was cut short at any byte.
FORMATS: dict[str, tuple[Callable[[Path, Any], object], Callable[[Path], Any]]] = {
    ".json": (lambda p, own: p.write_text(json.dumps(own)), lambda p: json.loads(p.read_bytes())),
    ".npy": (np.save, np.load),
    ".png": (lambda path, image: image.save(path, compress_level=1), _read_png),
}
DAMAGED = (OSError, ValueError, EOFError, SyntaxError)


def store(path: Path, value: Any) -> None:
    with atomic(path) as scratch:
        FORMATS[path.suffix][0](scratch, value)


def fetch(path: Path) -> Any:
    """An entry, or None if it is missing or damaged."""
    try:
        return FORMATS[path.suffix][1](path)
    except DAMAGED:
        return None


def cached(path: Path, make: Callable[[], Any]) -> Any:
    """The entry as it reads back from the disk, whether or not this call had to make it."""
    try:
        return FORMATS[path.suffix][1](path)
    except DAMAGED:
        pass
    store(path, make())
    return FORMATS[path.suffix][1](path)


def file_hash(path: Path) -> str:
    """A name for a file's bytes, or for those of all the files in a folder."""
    if path.is_dir():
        hashes = [file_hash(own) for own in sorted(path.rglob("[!.]*")) if own.is_file()]
        return hashlib.sha256("".join(hashes).encode()).hexdigest()[:24]
    return _file_hash(path, file_version(path))


def file_version(path: Path) -> tuple[int, ...]:
    """What changes when a file is written, so that it need be read only once in between."""
    status = path.stat()
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


@cache
def _file_hash(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
