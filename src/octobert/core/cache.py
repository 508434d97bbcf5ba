"""The cache: each result is stored under a key that hashes its inputs, settings and code.

An entry that is missing or damaged is computed again, so a cache is always safe to delete.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octobert.core.code_hash import CodeHashes
from octobert.core.storage import atomic, fingerprint


class CacheKey:
    """The name of a cached result, `INPUTS-CODE`, with the parts that went into it.

    `inputs` maps a description, such as "the training captions", to a value. Because the two halves
    of the name are separate, `--reuse-old` can find what other code made from the same inputs.
    """

    def __init__(self, inputs: Mapping[str, object], code: CodeHashes) -> None:
        self.inputs_hash = fingerprint(*inputs.values())
        self.code_hash = fingerprint(code)
        self.inputs = {name: fingerprint(value) for name, value in inputs.items()}
        self.parts = self.inputs | code

    def __str__(self) -> str:
        return f"{self.inputs_hash}-{self.code_hash}"

    def remember(self, cache: Path, activity: str) -> list[str]:
        """Store this key's parts, and list those that changed since `activity` was last done.

        An earlier key with the same inputs is preferred for the comparison, if there is one.
        If any input changed, only the inputs are listed.
        """
        folder = cache / "keys" / fingerprint(activity)
        earlier = sorted(
            folder.glob("[!.]*.json"),
            key=lambda file: (file.stem.startswith(self.inputs_hash), file.stat().st_mtime_ns),
        )
        before = (fetch(earlier[-1]) if earlier else None) or self.parts
        store(folder / f"{self}.json", self.parts)
        changed = [name for name in before | self.parts if before.get(name) != self.parts.get(name)]
        return [name for name in changed if name in self.inputs] or changed

    def announce(self, cache: Path, activity: str, advice: str = "") -> None:
        """Log why an activity is being done again, if it was done before under another key."""
        if changed := self.remember(cache, activity):
            log_reason(activity, changed, advice)


def log_reason(activity: str, changed: list[str], advice: str = "") -> None:
    """Print a line such as "Training octobert again because training/loader.py changed."."""
    named = changed if len(changed) <= 4 else [*changed[:3], f"{len(changed) - 3} other parts"]
    listed = " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
    print(f"{activity} again because {listed} changed. {advice}".strip(), file=sys.stderr)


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
