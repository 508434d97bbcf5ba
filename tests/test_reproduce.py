"""Running notebooks: what is published, and what a failure says."""

import json
import os
from functools import partial

import nbformat
import pandas as pd
import pytest
from lxml import html

from octobert import Study, reproduce
from octobert.cli import main
from octobert.pipeline.execution import Kernel, execute
from octobert.report.publishing import publish_results

WRITES = """
from pathlib import Path
(Path(out) / "figures").mkdir(exist_ok=True)
(Path(out) / "figures" / "result.csv").write_text("x")
"""


def write_notebook(path, source):
    cells = [
        nbformat.v4.new_code_cell("profile = data = out = None", metadata={"tags": ["parameters"]})
    ]
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    cells.append(nbformat.v4.new_code_cell(source))
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)


def test_reproduce_runs_a_notebook_and_publishing_cleans_it(tmp_path, capsys):
    out = tmp_path / "run {1}"
    (ratings := tmp_path / "mine.csv").write_text("word,fam,conc,imag\ndog,5,5,5\n")
    arguments = ["--profile", "smoke", "--out", str(out), "--set", "gova.shots=3", "--seed", "7"]
    arguments += ["--set", f"predictors.ratings={ratings}"]
    assert main(["reproduce", "--json", "--only", "01", *arguments]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == {"figures": str(out / "figures"), "report": str(out / "report/index.html")}
    page = html.parse(out / "report" / "01_curation.html")
    figures = page.xpath("//article//img/@src")
    assert figures and all((out / "report" / source).is_file() for source in figures)
    settings = json.loads((out / "figures" / "run.json").read_text())["settings"]
    assert (settings["seed"], settings["predictors"]["ratings"]) == (7, "mine.csv")
    assert pd.read_csv(out / "figures" / "gova_words.csv")["shots"].max() == 3

    (tmp_path / "notebooks").mkdir()
    publish_results(Study("demo", out=out), [], list(out.glob("notebooks/*")), root=tmp_path)
    assert not list(tmp_path.glob("notebooks/*"))  # its outputs are those of its default profile
    publish_results(
        Study("flickr-cpu", out=out, recorded=True),
        [],
        list(out.glob("notebooks/*")),
        root=tmp_path,
    )
    text = (tmp_path / "notebooks" / "01_curation.ipynb").read_text()
    nbformat.validate(nbformat.reads(text, 4))
    assert "image/png" in text
    assert "injected-parameters" not in text and str(tmp_path) not in text


@pytest.mark.filterwarnings("ignore")
def test_a_failure_names_its_cell(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("octobert.pipeline.notebooks.FOLDER", tmp_path)
    write_notebook(tmp_path / "01_second.ipynb", "ratio = 1 / 0")
    assert main(["reproduce", "--profile=smoke", f"--out={tmp_path}/out"]) == 1
    message = capsys.readouterr().err
    assert "01_second.ipynb failed in cell In [3], which begins `ratio = 1 / 0`" in message


@pytest.mark.filterwarnings("ignore")
def test_a_notebook_whose_last_runs_are_not_recorded_publishes_its_first_figures(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("octobert.pipeline.notebooks.FOLDER", tmp_path / "notebooks")
    monkeypatch.setattr(reproduce, "write_report", lambda *_: None)
    monkeypatch.setattr(reproduce, "publish_results", partial(publish_results, root=tmp_path))
    (folder := tmp_path / "notebooks").mkdir()
    stops = "from octobert.core import NotRecorded\nraise NotRecorded('No such run.')"
    write_notebook(path := folder / "00_first.ipynb", WRITES + stops)
    before = path.read_text()
    assert main(["reproduce", "--profile=flickr-cpu", f"--out={tmp_path}/out", "--publish"]) == 0
    assert "Skipped the rest of 00_first.ipynb. No such run." in capsys.readouterr().err
    assert (tmp_path / "figures" / "flickr-cpu" / "result.csv").read_text() == "x"
    assert path.read_text() == before


STOPS_SLOWLY = """
import os, pathlib, signal, time
try:
    os.kill({parent}, signal.SIGTERM)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(6)  # longer than Jupyter waits for a kernel that it shuts down
    pathlib.Path(out, "state").write_text("saved")
    raise
"""


@pytest.mark.filterwarnings("ignore")
def test_a_stopped_notebook_gets_the_time_to_save(tmp_path):
    write_notebook(notebook := tmp_path / "slow.ipynb", STOPS_SLOWLY.format(parent=os.getpid()))
    with pytest.raises(KeyboardInterrupt):
        execute(notebook, tmp_path / "executed.ipynb", Study("smoke", out=tmp_path))
    assert (tmp_path / "state").read_text() == "saved"


@pytest.mark.filterwarnings("ignore")
def test_notebooks_that_share_a_kernel_share_no_variable_and_no_history(tmp_path):
    report = (
        "import os; print(os.getpid(), 'secret' in dir(), len(In), os.environ['OMP_NUM_THREADS'])"
    )
    write_notebook(notebook := tmp_path / "any.ipynb", f"{report}\nsecret = 1")
    study, printed = Study("smoke", out=tmp_path), []
    with Kernel(threads=3) as kernel:
        for _ in range(2):
            execute(notebook, tmp_path / "executed.ipynb", study, kernel)
            last = nbformat.read(tmp_path / "executed.ipynb", 4).cells[-1]
            printed.append([*last.outputs[0].text.split(), last.execution_count])
    assert printed[0] == printed[1]
    assert printed[0][1:] == ["False", "4", "3", 3]
    assert not kernel.manager.has_kernel
