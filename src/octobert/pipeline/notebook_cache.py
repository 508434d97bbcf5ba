"""Which notebooks are up to date, and what each one wrote."""

import json
from pathlib import Path
from typing import Any

import nbformat

from octobert.cache import fetch, file_hash, store
from octobert.pipeline.study import Study
from octobert.storage import PACKAGE, ROOT, fingerprint


def files_in(folder: Path) -> dict[Path, int]:
    """The results under a folder, with the times at which they were written."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*.*")}


def marked(notebook: Path, mark: str) -> bool:
    """Whether its metadata says `always_run`, as it only reads the others' results, `on_request`,
    as it makes no result, or `recorded`, as the outputs that it is shared with are those.
    """
    return json.loads(notebook.read_bytes())["metadata"].get("octobert", {}).get(mark, False)


def always_runs(notebook: Path) -> bool:
    return marked(notebook, "always_run")


class NotebookCache:
    """A notebook is current while its cells, this package, the settings, the inputs and the trained
    weights stand, and while its results are as it left them.
    """

    def __init__(self, study: Study, inputs: list[Path]) -> None:
        self.study, self.path = study, study.results / "cache" / "executed.json"
        files = [*PACKAGE.rglob("*.py"), *(ROOT / "params").rglob("*.csv"), *inputs]
        seeds = study.profile.seed, *study.other_seeds
        self.key = fingerprint(seeds, study.key(), sorted(map(file_hash, files)))
        saved = fetch(self.path) or {"entries": {}, "stamps": {}}
        # Several notebooks add to one table, so a file has one stamp: that of its last writer.
        self.stamps: dict[str, str] = saved["stamps"]
        self.entries: dict[str, Any] = {
            notebook: entry
            for notebook, entry in saved["entries"].items()
            if all(self._stamp(name) == self.stamps.get(name) for name in entry["results"])
        }

    def is_current(self, notebook: Path) -> bool:
        entry = self.entries.get(notebook.stem, {})
        return entry.get("key") == self._key(notebook) and self.study.has_weights(entry["weights"])

    def results(self, notebook: Path) -> list[Path]:
        names = self.entries.get(notebook.stem, {}).get("results", [])
        return [self.study.figures / name for name in names]

    def forget(self, notebook: Path) -> None:
        self.entries.pop(notebook.stem, None)
        self._save()

    def enter(self, notebook: Path, results: list[Path], seconds: float) -> None:
        names = [path.relative_to(self.study.figures).as_posix() for path in results]
        self.stamps |= {name: self._stamp(name) for name in names}
        self.entries[notebook.stem] = {
            "key": self._key(notebook),
            "weights": self.study.weights(),
            "results": names,
            "seconds": round(seconds),
        }
        self._save()

    def _stamp(self, name: str) -> str:
        path = self.study.figures / name
        return fingerprint(self.key, path.exists() and file_hash(path))

    def _key(self, notebook: Path) -> str:
        return fingerprint(self.key, [cell.source for cell in nbformat.read(notebook, 4).cells])

    def _save(self) -> None:
        store(self.path, {"entries": self.entries, "stamps": self.stamps})
