"""Which notebooks are up to date, and what each one wrote."""

import json
from pathlib import Path
from typing import Any

import nbformat

from octobert.data.features import clozes_key
from octobert.storage import atomic, fingerprint, read_text
from octobert.study import Study

SOURCE = Path(__file__).parents[1]


def files_in(folder: Path) -> dict[Path, int]:
    """The results under a folder, with the times at which they were written."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*.*")}


def always_runs(notebook: Path) -> bool:
    """One that only reads the others' results says so in its metadata."""
    return nbformat.read(notebook, 4).metadata.get("octobert", {}).get("always_run", False)


class Ledger:
    """A notebook is current while its cells, this package, the settings and the inputs stand."""

    def __init__(self, study: Study, inputs: list[Path]) -> None:
        self.study, self.path = study, study.cache / "notebooks.json"
        self.entries: dict[str, Any] = (
            json.loads(read_text(self.path)) if self.path.exists() else {}
        )
        gova = study.gova
        tests = [gova.seen_tests, gova.unseen_tests, gova.analysis, gova.shots, gova.tuning_tests]
        self.key = fingerprint(
            study.profile.model_dump(exclude={"runtime"}),
            study.data_key,
            study.corpus.counts(),
            [clozes_key(split) for split in tests],
            [read_text(path) for path in sorted(SOURCE.rglob("*.py"))],
            [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in inputs],
        )

    def is_current(self, notebook: Path) -> bool:
        entry = self.entries.get(notebook.stem, {})
        present = all(path.exists() for path in self.results(notebook))
        return entry.get("key") == self._key(notebook) and present

    def results(self, notebook: Path) -> list[Path]:
        names = self.entries.get(notebook.stem, {}).get("results", [])
        return [self.study.figures / name for name in names]

    def forget(self, notebook: Path) -> None:
        self.entries.pop(notebook.stem, None)
        self._save()

    def enter(self, notebook: Path, results: list[Path], seconds: float) -> None:
        self.entries[notebook.stem] = {
            "key": self._key(notebook),
            "results": [path.relative_to(self.study.figures).as_posix() for path in results],
            "seconds": round(seconds),
        }
        self._save()

    def _key(self, notebook: Path) -> str:
        return fingerprint(self.key, [cell.source for cell in nbformat.read(notebook, 4).cells])

    def _save(self) -> None:
        with atomic(self.path) as scratch:
            scratch.write_text(json.dumps(self.entries), encoding="utf-8")
