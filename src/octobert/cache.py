"""The one rule for reuse: a result is stored under a key of its inputs, settings and code.

Features, runs, predictions, outcomes and verdicts all get their names from `cache_key`. An entry
that is missing or damaged is made again, so a cache is always safe to delete.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octobert.code_hash import code_hash
from octobert.storage import atomic, fingerprint


def cache_key(*inputs: object, code: Iterable[object]) -> str:
    """Return `INPUTS-CODE`: a hash of the inputs and settings, and one of the code that uses them.

    `code` lists functions and classes, which count with all that they use. Apart, the two halves
    let `runtime.reuse_old` find what other code made of the same inputs.
    """
    return f"{fingerprint(*inputs)}-{code_hash(*code)}"


def file_hash(path: Path) -> str:
    """Hash a file's bytes, or those of all the files in a folder."""
    if path.is_dir():
        hashes = [file_hash(file) for file in sorted(path.rglob("[!.]*")) if file.is_file()]
        return hashlib.sha256("".join(hashes).encode()).hexdigest()[:24]
    return _file_hash(path, file_version(path))


def file_version(path: Path) -> tuple[int, ...]:
    """Return what changes when a file is written, so that it is hashed only once in between."""
    status = path.stat()
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


@cache
def _file_hash(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def _verify_png(path: Path) -> bool:
    with Image.open(path) as image:
        image.verify()
    return True


# Each suffix's writer, and a reader that fails on a file that was cut short at any byte.
FORMATS: dict[str, tuple[Callable[[Path, Any], object], Callable[[Path], Any]]] = {
    ".json": (lambda p, data: p.write_text(json.dumps(data)), lambda p: json.loads(p.read_bytes())),
    ".npy": (np.save, np.load),
    ".png": (lambda path, image: image.save(path, compress_level=1), _verify_png),
}


def store(path: Path, value: Any) -> None:
    with atomic(path) as scratch:
        FORMATS[path.suffix][0](scratch, value)


def fetch(path: Path) -> Any:
    """Read an entry. Return None if it is missing or damaged."""
    try:
        return FORMATS[path.suffix][1](path)
    except (OSError, ValueError, EOFError, SyntaxError):
        return None


def cached(path: Path, make: Callable[[], Any]) -> Any:
    """Read an entry, after making and storing it if need be."""
    if (value := fetch(path)) is not None:
        return value
    store(path, make())
    return fetch(path)
