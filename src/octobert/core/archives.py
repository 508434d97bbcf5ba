"""Read the files in a folder, a zip archive or a tar archive, without extracting any."""

import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, NamedTuple

# What a damaged, truncated or encrypted archive raises.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    LZMAError,
    EOFError,
    RuntimeError,
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


class Member(NamedTuple):
    name: str  # as the archive states it, so it is never safe to write to
    read: Callable[[], bytes] | None  # None for a link or a device


def members_of(source: Path) -> Iterator[Member]:
    """Yield the files below a folder, or in an archive. Read each before asking for the next."""
    if source.is_dir():
        for path in sorted(source.rglob("*")):
            if path.is_file():
                yield Member(str(path), path.read_bytes)
    else:
        with source.open("rb") as file:
            yield from archive_members(file)


def archive_members(file: IO[bytes]) -> Iterator[Member]:
    # A tar archive whose last member is a zip file would pass for a zip archive, so tar goes first.
    if tarfile.is_tarfile(file):
        with tarfile.open(fileobj=file) as tar:
            for entry in tar:
                if not entry.isdir():
                    content = tar.extractfile(entry) if entry.isfile() else None
                    yield Member(entry.name, content.read if content else None)
        return
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield Member(info.filename, None if is_link else partial(archive.read, info))
