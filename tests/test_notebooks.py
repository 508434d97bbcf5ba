"""The committed notebooks: each has the parts that teach, and nbval notices a wrong result."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest

from octobert.pipeline import code_cells, on_request, planned_tasks
from octobert.report import check
from octobert.storage import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_figure_is_a_picture(path):
    cells = nbformat.read(path, 4).cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    figures = [own for own in shown if own.get("text/plain", "").startswith("<Figure")]
    assert figures and all("image/png" in own for own in figures)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_says_what_it_needs_and_found_and_has_a_result_for_nbval(path):
    cells = nbformat.read(path, 4).cells
    tagged = {tag: cell for cell in cells for tag in cell.metadata.get("tags", [])}
    assert "**To run it**" in cells[0].source
    assert tagged["answer"].outputs and tagged["nbval-check-output"].outputs
    assert f'"{"demo" if on_request(path) else "flickr-cpu"}")' in tagged["parameters"].source


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_has_exercises_with_checks(path):
    cells = nbformat.read(path, 4).cells
    places = [n for n, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", [])]
    number = path.stem.partition("_")[0]
    assert len(places) in (2, 3) and [cells[n + 1].source for n in places] == [
        f'check(answer, "{number}.{n + 1}")' for n in range(len(places))
    ]


@pytest.mark.parametrize("answer", [1, [0, 3], "0", np.nan])
def test_a_wrong_answer_fails_its_check(answer):
    with pytest.raises(AssertionError, match="Not yet"):
        check(answer, "04.2")


def test_nbval_fails_on_a_broken_metric(smoke, tmp_path):
    shutil.copytree(ROOT / "src" / "octobert", package := tmp_path / "src" / "octobert")
    (tmp_path / "params").symlink_to(ROOT / "params")
    source = (metrics := package / "metrics" / "scores.py").read_text()
    metrics.write_text(source.replace(".max(axis=1).mean()", ".max(axis=1).max()"))
    environment = {
        "PYTHONPATH": package.parent,
        "OCTOBERT_PROFILE": "smoke",
        "OCTOBERT_OUT": smoke.out,
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "--nbval-lax", "--nbval-current-env", NOTEBOOKS[0]],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Cell outputs differ" in done.stdout


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_trains_what_it_measures_in_a_visible_cell(smoke, path):
    trained = set()
    notes = SimpleNamespace(profile=smoke.profile, live=True, measure=lambda *_: None)
    notes.each = lambda *variants: trained.update(variants) or ()
    exec("\n".join(code_cells(path, "definitions", "experiment")), {"study": notes})
    tasks = [task for task in planned_tasks(smoke, path) if not task.experiment.own_runs]
    assert {task.model for task in tasks if task.variants} <= trained


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_imports_from_the_top_of_a_package(path):
    assert not re.findall(r"(?:from|import) octobert\.\w+\.\w+", "\n".join(code_cells(path)))
