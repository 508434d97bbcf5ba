"""Reading text, writing files whole or not at all, and naming results after their inputs."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from sys import intern
from typing import Any, TypeVar
from unicodedata import normalize

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from octobert.errors import InputError, describe

Record = TypeVar("Record", bound=BaseModel)
Document = TypeVar("Document")


def read_text(path: str | Path) -> str:
    """A UTF-8 file, with or without a BOM and with any line ends."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def numbered_lines(path: str | Path) -> list[tuple[int, str]]:
    """The lines that are not blank, each with its number in the file."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def beside(file: str | Path, name: str) -> Path:
    """The path that a file means by `name`, which may have been written on Windows or a Mac."""
    path = Path(file).parent / Path(name.strip().replace("\\", "/")).expanduser()
    forms = path, Path(normalize("NFC", str(path))), Path(normalize("NFD", str(path)))
    return next(filter(os.path.exists, forms), path)


def read_json(path: str | Path, kind: type[Document]) -> Document:
    """A file that holds one validated document."""
    try:
        return TypeAdapter(kind).validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error


def read_json_lines(path: str | Path, kind: type[Record]) -> list[tuple[int, Record]]:
    """One validated record for each line, with its number. Keys may be in any letter case."""
    records = []
    for number, line in numbered_lines(path):
        place = f"{path}, line {number}"
        if not line.startswith("{"):
            raise InputError(f"{place}: each line must be one JSON object")
        records.append((number, validated(kind, parse_json(line, path, number), place)))
    if not records:
        raise InputError(f"{path}: is empty")
    return records


def parse_json(text: str, path: str | Path, first_line: int = 1) -> Any:
    """Some text of a file, with all keys in lower case."""
    try:
        return json.loads(text, object_hook=lambda own: {intern(k.lower()): own[k] for k in own})
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, line {first_line}: is too deep or too large as JSON") from error


def validated(kind: type[Record], fields: object, place: str) -> Record:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{place}: {describe(error)}") from error


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only once it is complete and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def fingerprint(*parts: object) -> str:
    """A short name that changes whenever one of the settings or inputs does."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "params").is_dir()
ROOT = PACKAGE if INSTALLED else PACKAGE.parents[1]
PHOTOGRAPHS = "flickr-cpu"  # the profile whose outcomes are recorded
NORMS = ROOT / "params" / "norms"
RECORDED = ROOT / "figures" / PHOTOGRAPHS / "outcomes"


def runs_folder() -> Path:
    """Where results go by default. An installed package never writes into itself."""
    return (Path.cwd() if INSTALLED else ROOT) / "runs"


@cache
def current_commit() -> str | None:
    """That of a checkout, marked `-dirty` if its code or profiles have been edited since."""
    if not (ROOT / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True, text=True)
        return done.stdout.strip()

    edited = git("status", "--porcelain", "src", "params")
    return git("rev-parse", "--short=12", "HEAD") + "-dirty" * bool(edited)
