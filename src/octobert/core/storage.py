"""Files: where the project keeps them, reading them, and writing them whole or not at all."""

import errno
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from sys import intern
from typing import Any, TypeVar
from unicodedata import normalize
from uuid import uuid4

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from octobert.core.errors import InputError, describe

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (PACKAGE / "params").is_dir()
ROOT = PACKAGE if INSTALLED else PACKAGE.parents[1]
PHOTOGRAPHS = "flickr-cpu"  # the profile whose results are precomputed
NORMS = ROOT / "params" / "norms"
RECORDED = ROOT / "figures" / PHOTOGRAPHS / "outcomes"

Record = TypeVar("Record", bound=BaseModel)
Document = TypeVar("Document")


class UserRecord(BaseModel, extra="allow"):
    """A record that may carry a user's extra keys, but not a misspelling of a field it lacks."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_near_misses(cls, record: Any) -> Any:
        if isinstance(record, dict):
            fields = {field.alias or name: field for name, field in cls.model_fields.items()}
            for key in sorted(record.keys() - fields):
                for meant in get_close_matches(key, fields - record.keys(), n=1, cutoff=0.75):
                    if _could_stand_for(key, record[key], meant, fields[meant].annotation):
                        raise ValueError(
                            f"{key!r} looks like a misspelling of {meant!r}. Rename it."
                        )
        return record


def _could_stand_for(key: str, value: object, field: str, annotation: object) -> bool:
    """Rule out a key that only resembles a field: `split_id`, or `"side": "left"` for `size`."""
    takes_a_list = re.search(r"\b(list|tuple)\[", str(annotation))
    if takes_a_list and not isinstance(value, list):
        return False
    return not key.startswith(f"{field}_")


def expand_path(path: str | Path) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, this accepts a name such as `~draft.jpg`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: str | Path) -> str:
    """Read a UTF-8 file, with or without a BOM and with any line ends."""
    try:
        return expand_path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def numbered_lines(path: str | Path) -> list[tuple[int, str]]:
    """Read the lines that are not blank, each with its number in the file."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def beside(file: str | Path, name: str) -> Path:
    """Resolve a path that is written in a file, perhaps on Windows or a Mac."""
    path = expand_path(file).parent / expand_path(name.strip().replace("\\", "/"))
    forms = path, Path(normalize("NFC", str(path))), Path(normalize("NFD", str(path)))
    return next(filter(os.path.exists, forms), path)


def read_json(path: str | Path, kind: type[Document]) -> Document:
    """Read a file that holds one validated document."""
    try:
        return TypeAdapter(kind).validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error


def read_json_lines(path: str | Path, kind: type[Record]) -> list[tuple[int, Record]]:
    """Read one validated record from each line, with its number. Keys may be in any case."""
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
    """Parse JSON that starts at a file's `first_line`, and put all its keys in lower case."""
    try:
        return json.loads(text, object_hook=lambda raw: {intern(k.lower()): raw[k] for k in raw})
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
def atomic(path: str | Path, replace: bool = True) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` only once it is complete and on the disk."""
    path = expand_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if not replace:
            path.touch(exist_ok=False)  # of two processes, one fails here
        scratch.replace(path)
    except FileExistsError:
        raise InputError(f"{path}: is there already, and is left as it is") from None
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def command_output(path: str | Path, command: str) -> Iterator[Path]:
    """Yield a scratch file for a path that a user named. A command replaces only what it wrote.

    A hidden file beside the output holds the command's name and the hash of what it wrote. If
    someone edits or creates the output meanwhile, it is kept, and ours is saved beside it.
    """
    path = expand_path(path)
    receipt = path.with_name(f".{path.name}.octobert")

    def signature(file: Path) -> str:
        return f"{command} {hashlib.sha256(file.read_bytes()).hexdigest()}"

    def may_replace() -> bool:
        if not os.path.lexists(path):
            return True
        return path.is_file() and receipt.exists() and read_text(receipt) == signature(path)

    if not may_replace():
        raise InputError(
            f"{path}: exists, and is not as `{command}` wrote it, so it is kept. Give another path."
        )
    with atomic(path) as scratch:
        yield scratch
        if not may_replace():
            spare = scratch.rename(path.with_stem(f"{path.stem}-new-{uuid4().hex[:6]}"))
            raise InputError(
                f"{path}: was changed while `{command}` ran, so it is not replaced. "
                f"The new output is in {spare}."
            )
    write_text(receipt, signature(path))


@contextmanager
def lock(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock on which processes take turns. After `timeout` seconds, raise `Timeout`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path, timeout=timeout).acquire()
    except OSError as error:
        if error.errno != errno.ENOLCK:
            raise
        raise InputError(
            f"{path.parent}: this disk does not support file locks, as some network disks do not. "
            "Choose a folder on a local disk, with --out or --cache."
        ) from error
    with held:
        yield


def fingerprint(*parts: object) -> str:
    """Hash some settings or inputs into a short name."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def runs_folder() -> Path:
    """Return the default folder for results. An installed package never writes into itself."""
    return (Path.cwd() if INSTALLED else ROOT) / "runs"


@cache
def current_commit() -> str | None:
    """Return a checkout's commit, marked `-dirty` if its code or profiles have been edited."""
    if not (ROOT / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True, text=True)
        return done.stdout.strip()

    edited = git("status", "--porcelain", "src", "params")
    commit = git("rev-parse", "--short=12", "HEAD")
    return f"{commit}-dirty" if edited else commit


def claim_folder(out: Path) -> None:
    """Mark a folder as a study's. Refuse one that holds someone else's figures or notebooks."""
    ours = any(any(out.glob(mark)) for mark in (".octobert", "figures/run.json", "outcomes/tests"))
    results = ("figures", "notebooks", "report", "predictions", "tests")
    if not ours and (taken := [name for name in results if any(out.glob(f"{name}/*"))]):
        raise InputError(f"{out / taken[0]}: holds files that no study wrote. Give another --out.")
    try:
        write_text(out / ".octobert", "")
    except OSError as error:
        raise InputError(f"{out}: cannot write there ({error.strerror})") from error
