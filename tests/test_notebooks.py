"""The committed notebooks: their report reads offline, and nbval notices a wrong result."""

import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import nbformat
import pytest
from lxml import html

from octobert.paths import ROOT
from octobert.report.pages import write_report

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
    pages = {path: html.parse(path).getroot() for path in index.parent.iterdir()}
    assert len(pages) == len(NOTEBOOKS) + 1 and not pages[index].xpath("//b")
    for path, page in pages.items():
        assert not page.xpath("//script | //link | //img[not(starts-with(@src, 'data:'))]")
        assert all((path.parent / unquote(target)).exists() for target in page.xpath("//a/@href"))
        prose = "".join(page.xpath("//p//text() | //li//text() | //math//text()"))
        assert not re.search(r"\$|\\[a-z]", prose), path.name
    assert sum(len(page.xpath("//math[@display='block']")) for page in pages.values()) > 10


def test_nbval_fails_on_a_broken_metric(smoke, tmp_path):
    shutil.copytree(ROOT / "src" / "octobert", package := tmp_path / "src" / "octobert")
    (tmp_path / "params").symlink_to(ROOT / "params")
    source = (metrics := package / "evaluation" / "metrics.py").read_text()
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
