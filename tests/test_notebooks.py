"""The committed notebooks: their report reads offline, and nbval notices a wrong result."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import nbformat
import numpy as np
import pandas as pd
import pytest
from lxml import html

from octobert.cli import main
from octobert.pipeline import code_cells, planned_tasks
from octobert.report import check, write_report
from octobert.storage import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_figure_is_a_picture(path):
    cells = nbformat.read(path, 4).cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    figures = [own for own in shown if own.get("text/plain", "").startswith("<Figure")]
    assert figures and all("image/png" in own for own in figures)


def test_the_report_is_linked_and_needs_no_network(tmp_path):
    (figures := tmp_path / "figures").mkdir()
    (figures / "a <b> #1.csv").touch()
    index = write_report(NOTEBOOKS, figures, tmp_path / "report", "About <b>")
    pages = {path: html.parse(path).getroot() for path in index.parent.glob("*.html")}
    assert len(pages) == len(NOTEBOOKS) + 1 and not pages[index].xpath("//b")
    for path, page in pages.items():
        assert not page.xpath("//script | //link | //img[not(starts-with(@src, 'data:'))]")
        targets = page.xpath("//a/@href[not(starts-with(., 'http'))]")
        assert not [own for own in targets if not (path.parent / unquote(own)).exists()]
        prose = "".join(page.xpath("//p//text() | //li//text() | //math//text()"))
        assert not re.search(r"\$|\\[a-z]", prose), path.name
    assert sum(len(page.xpath("//math[@display='block']")) for page in pages.values()) > 10


def test_a_table_downloads_as_it_is_shown(tmp_path):
    shown = pd.DataFrame({"Model": ["=1+1", "a, b"], "Score": ["0.50 [0.4, 0.6]", "1,200"]})
    output = nbformat.v4.new_output("display_data", {"text/html": shown.to_html(index=False)})
    link = nbformat.v4.new_markdown_cell("# T\n[card](../docs/x.md) $n \\ln n$\n\n|a|\n|-|\n|007|")
    cells = [link, nbformat.v4.new_code_cell("", outputs=[output])]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), notebook := tmp_path / "00_t.ipynb")
    write_report([notebook], tmp_path, tmp_path / "report", "")
    page = html.parse(tmp_path / "report" / "00_t.html").getroot()
    files = page.xpath("//p[@class='download']/a/@href")
    first, second = (pd.read_csv(tmp_path / "report" / name, dtype=str) for name in files)
    assert first["a"].tolist() == ["007"] and second.equals(shown.replace("=1+1", "'=1+1"))
    assert "card (docs/x.md)" in page.text_content() and len(page.xpath("//mspace")) == 2


def test_copies_for_a_class_overwrite_nothing(tmp_path, capsys):
    assert main(["notebooks", str(tmp_path / "class")]) == 0
    assert [own.name for own in sorted((tmp_path / "class").iterdir())] == [
        n.name for n in NOTEBOOKS
    ]
    (mine := tmp_path / NOTEBOOKS[-1].name).write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == 2 and mine.name in capsys.readouterr().err
    assert mine.read_text() == "mine" and not (tmp_path / NOTEBOOKS[0].name).exists()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_has_exercises_with_checks(path):
    cells = nbformat.read(path, 4).cells
    places = [n for n, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", [])]
    assert len(places) in (2, 3) and all("check(" in cells[n + 1].source for n in places)


@pytest.mark.parametrize("answer", [1, [0, 3], "0", np.nan])
def test_a_wrong_answer_fails_its_check(answer):
    with pytest.raises(AssertionError, match="Not yet"):
        check(answer, 0)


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
