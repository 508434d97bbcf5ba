"""A store of many small arrays in a few large files."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from octobert.core.cache import fetch, store


class Place(NamedTuple):
    shard: Path
    start: int
    stop: int


class ShardStore:
    """Named (length, width) arrays, concatenated into shards that are never changed.

    Each shard `X.npy` has an index `X.json`, which is written after it. Several processes can
    therefore read and write without a lock. An array in a lost or damaged shard is just missing.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[str, Place] = {}
        self._known_indexes: set[Path] = set()

    def write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store some arrays as one new shard."""
        index, start = {}, 0
        for name, array in arrays.items():
            index[name] = [start, start + len(array)]
            start += len(array)
        # The names sort by age, so that an array that was made again replaces the damaged one.
        shard = self.folder / f"{time.time_ns()}-{uuid4().hex[:8]}.npy"
        store(shard, np.concatenate(list(arrays.values())))
        store(shard.with_suffix(".json"), index)

    def read(self, names: Iterable[str]) -> dict[str, NDArray[Any]]:
        """Return those of the arrays that are stored. Only their own bytes are read."""
        return {name: np.array(view) for name, view in self._find(names)}

    def stored(self, names: Iterable[str]) -> set[str]:
        """Say which of the arrays are stored, without reading them."""
        return {name for name, _ in self._find(names)}

    def _find(self, names: Iterable[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        """Yield the arrays that the known indexes list, and look for the rest in any new ones."""
        wanted = set(names)
        for name, view in self._views(wanted):
            wanted.remove(name)
            yield name, view
        if wanted:
            self._read_new_indexes()
            yield from self._views(wanted)

    def _views(self, names: set[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        by_shard = defaultdict(list)
        for name in names:
            if place := self._places.get(name):
                by_shard[place.shard].append((name, place))
        for shard, entries in by_shard.items():
            if (whole := map_array(shard)) is not None:
                for name, place in entries:
                    yield name, whole[place.start : place.stop]

    def _read_new_indexes(self) -> None:
        for index in sorted(set(self.folder.glob("[!.]*.json")) - self._known_indexes):
            shard = index.with_suffix(".npy")
            for name, (start, stop) in (fetch(index) or {}).items():
                self._places[name] = Place(shard, start, stop)
            self._known_indexes.add(index)


def map_array(path: Path) -> NDArray[Any] | None:
    """Open a `.npy` file without reading its data. Return None if it is missing or cut short."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError, SyntaxError):
        return None
