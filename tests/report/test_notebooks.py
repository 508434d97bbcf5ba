"""The committed notebooks: each has the parts that teach, and nbval notices a wrong result."""

import ast
import builtins
import os
import re
import shutil
import subprocess
import symtable
import sys
from itertools import pairwise

import nbformat
import pytest
import yaml

from octobert.core.code_hash import source_hash
from octobert.core.storage import ROOT
from octobert.pipeline.experiment import PLANNED
from octobert.pipeline.notebooks import (
    FOLDER,
    code_cells,
    defining_cell,
    find_notebooks,
    on_request,
    short_name,
)

NOTEBOOKS = find_notebooks()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_figure_is_a_picture(path):
    cells = nbformat.read(path, 4).cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    figures = [own for own in shown if own.get("text/plain", "").startswith("<Figure")]
    assert figures and all("image/png" in own for own in figures)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.parametrize("installed", [True, False])
def test_the_first_cell_installs_the_project_only_if_it_is_missing(path, installed, monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: installed)
    exec(code_cells(path)[0], {})
    sources = [(path.parent / command[-1]).resolve() for command in commands]
    assert sources == ([] if installed else [ROOT])


def tagged(cells, tag):
    return [cell for cell in cells if tag in cell.metadata.get("tags", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_says_what_it_needs_and_found_and_has_a_result_for_nbval(path):
    cells = nbformat.read(path, 4).cells
    assert any("**To run it**" in cell.source for cell in cells[:3])
    (answer,) = tagged(cells, "answer")
    assert answer.cell_type == "markdown" or answer.outputs
    assert any(cell.outputs for cell in tagged(cells, "nbval-check-output"))
    (parameters,) = tagged(cells, "parameters")
    assert f'"{"demo" if on_request(path) else "flickr-cpu"}")' in parameters.source


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_has_exercises_with_checks_and_hints(path):
    cells = nbformat.read(path, 4).cells
    checks = [after.source for cell, after in pairwise(cells) if tagged([cell], "exercise")]
    assert len(checks) >= 2
    assert checks == [f'check(answer, "{short_name(path)}.{n + 1}")' for n in range(len(checks))]
    entries = yaml.safe_load((FOLDER / "checks" / f"{short_name(path)}.yml").read_text())
    assert len({entry["hint"] for entry in entries.values()}) == len(checks)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_numbers_that_the_discussion_quotes_are_in_the_outputs(path):
    """`recorded_check.py` in turn recomputes those outputs from the precomputed results."""
    cells = nbformat.read(path, 4).cells
    printed = ""
    for output in (output for cell in cells for output in cell.get("outputs", [])):
        data = output.get("data", {})
        printed += " ".join([output.get("text", ""), *(data[k] for k in data if k[:5] == "text/")])
    numbers = set(re.findall(r"\d+(?:\.\d+)?", printed))
    discussion = [*tagged(cells, "answer"), *tagged(cells, "discussion")]
    prose = " ".join(cell.source for cell in discussion if cell.cell_type == "markdown")
    prose = re.sub(r"(?i)(section|appendix|table|figure) [\w.]+|\]\([^)]*\)|95%", "", prose)
    assert set(re.findall(r"\d+\.\d+|\d+(?=%)", prose)) - numbers == set()
    assert on_request(path) or tagged(cells, "discussion")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_figure_has_a_description(path):
    outputs = [
        output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])
    ]
    figures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert all(figure.metadata.get("image/png", {}).get("alt") for figure in figures)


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


IN_NOTEBOOKS = [name for name, entry in PLANNED.items() if entry.notebook]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_imports_from_the_top_of_a_package(path):
    modules = re.findall(r"(?:from|import) (octobert\.\w+\.\w+)", "\n".join(code_cells(path)))
    assert set(modules) <= {"octobert.metrics.evaluation", "octobert.report.chapters"}


@pytest.mark.parametrize("name", IN_NOTEBOOKS)
def test_the_list_of_experiments_has_the_hash_of_each_defining_cell(name):
    """After an edit, update the hash. If the results could change, also record them again."""
    assert PLANNED[name].definition == source_hash(defining_cell(name))


@pytest.mark.parametrize("name", IN_NOTEBOOKS)
def test_an_experiment_uses_nothing_from_another_cell_but_imports(name):
    """Only its own cell is part of an experiment's key."""
    (path,) = find_notebooks([PLANNED[name].notebook])
    notebook = symtable.symtable("\n".join(code_cells(path)), path.name, "exec")
    imported = {
        s.get_name() for s in notebook.get_symbols() if s.is_imported() and not s.is_assigned()
    }
    cell = symtable.symtable(defining_cell(name), "cell", "exec")
    defined = {symbol.get_name() for symbol in cell.get_symbols() if symbol.is_assigned()}

    def global_names(scope):
        own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        return own.union(*map(global_names, scope.get_children()))

    assert global_names(cell) <= imported | defined | set(dir(builtins))


@pytest.mark.parametrize("name", IN_NOTEBOOKS)
def test_a_notebook_uses_no_result_before_its_own_experiments_are_measured(name):
    """Under `record`, `measure` returns nothing, and the notebook stops after the last of these."""
    (path,) = find_notebooks([PLANNED[name].notebook])
    results = set()
    for statement in ast.parse("\n".join(code_cells(path))).body:
        source = ast.unparse(statement)
        if f"study.measure({PLANNED[name].function}" in source:
            return
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if not isinstance(statement, ast.FunctionDef):
            assert not results & {n.id for n in names if isinstance(n.ctx, ast.Load)}, source
        if "study.measure(" in source:
            results |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    pytest.fail(f"{path.name} never measures {name}")
