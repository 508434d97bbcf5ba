"""Edits that could leave a stale or mislabelled number behind, and what the log says of them."""

import os
import shutil
from functools import partial

import nbformat
import numpy as np
import pandas as pd
import pytest

from octobert import Study, write_lines
from octobert.cli import main
from octobert.core.code_hash import notebook_code, source_hash
from octobert.core.csv_files import save_csv
from octobert.pipeline import experiment
from octobert.pipeline.execution import execute
from octobert.pipeline.notebooks import FOLDER, find_notebooks, notebook_key

BRIEF = {"training.steps": 2}
PLUGIN = """
from stale_helpers.weights import scale
from octobert import OctoBERT, register_model

class Scaled(OctoBERT):
    @classmethod
    def factor(cls):
        return 1

    def losses(self, *arguments):
        losses = super().losses(*arguments)
        return losses | {"extra": self.factor() * scale() + 0 * losses["mlm"]}

register_model("scaled", Scaled)
"""


def test_a_run_follows_a_plugin_s_classmethod_and_the_modules_that_it_imports(
    new_study, tmp_path, capsys
):
    package = tmp_path / "stale_helpers"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "weights.py").write_text(
        "from stale_constants import SCALE\ndef scale(): return SCALE"
    )

    def extra_loss(scale, factor):
        (tmp_path / "stale_constants.py").write_text(f"SCALE = {scale}")
        (tmp_path / "plugin.py").write_text(PLUGIN.replace("return 1", f"return {factor}"))
        variant = {"variants.mine.changes": {"model.architecture": "scaled"}}
        study = new_study(BRIEF | variant | {"plugins": [str(tmp_path / "plugin.py")]})
        return study.train("mine").log()["extra"].iloc[-1]

    assert extra_loss(2, 1) == 2
    assert extra_loss(3, 1) == 3
    reason = "Training mine again because stale_constants.py changed. To keep the old run, pass"
    assert reason in capsys.readouterr().err
    assert extra_loss(3, 5) == 15
    assert "because plugin.py changed" in capsys.readouterr().err


def test_a_class_in_a_notebook_follows_later_cells_only_if_they_change_what_it_uses():
    cells = ["SCALE = 1", "class Mine:\n    def loss(self): return SCALE"]
    assert notebook_code(cells, ["study = 1", "help?"]) == notebook_code(cells, [])
    assert notebook_code(cells, ["SCALE = 2"]) != notebook_code(cells, [])


def test_a_user_s_experiment_sees_every_change_to_what_it_reads(new_study, tmp_path):
    array, frame = np.zeros(100_000), pd.DataFrame({"x": np.zeros(100_000)})
    (file := tmp_path / "number.txt").write_text("0")
    add = partial(np.add, 0)

    @experiment("mine", reads="")
    def total(study, model):
        return pd.DataFrame(
            {"total": [add(array.sum() + frame["x"].sum() + int(file.read_text()))]}
        )

    def measured():
        return new_study().measure(total, ["corpus"])["total"].item()

    assert measured() == 0
    array[50_000] = 1
    assert measured() == 1
    frame.loc[50_000, "x"] = 10
    assert measured() == 11
    file.write_text("100")
    assert measured() == 111
    add = partial(np.add, 1000)
    assert measured() == 1111


REUSED = """
import pandas as pd
from octobert.pipeline import experiment
def helper():
    return 1
@experiment("mine", reads="", reuse=True)
def measurement(study, model):
    study.calls.append(model)
    return pd.DataFrame({"value": [helper()]})
"""


def test_an_experiment_that_asks_for_reuse_follows_its_file(new_study, tmp_path, capsys):
    def measured(source, changes=None):
        (file := tmp_path / "script.py").write_text(source)
        exec(compile(source, file, "exec"), names := {"__name__": "script"})
        (study := new_study(changes)).calls = []
        return study.measure(names["measurement"], ["corpus"])["value"].item(), len(study.calls)

    assert measured(REUSED) == (1, 1)
    assert measured(REUSED.replace("return 1", '"""One."""\n    return 1  # one')) == (1, 0)
    edited = REUSED.replace("return 1", "return 22")
    assert measured(edited, {"runtime.reuse_old": True}) == (1, 0)
    assert measured(edited) == (22, 1)


@pytest.mark.parametrize("edited", [False, True])
def test_a_notebook_says_if_its_function_did_not_make_the_precomputed_results(tmp_path, edited):
    notebook = nbformat.read(find_notebooks(["grounding_onset"])[0], 4)
    for cell in notebook.cells:
        if '@experiment("onset")' in cell.source:
            cell.source = cell.source.replace(
                "run.step", "2 * run.step" if edited else "run.step  "
            )
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    execute(
        tmp_path / "mine.ipynb",
        tmp_path / "ran.ipynb",
        Study("flickr-cpu", out=tmp_path, recorded=True),
    )
    outputs = [
        o
        for cell in nbformat.read(tmp_path / "ran.ipynb", 4).cells
        for o in cell.get("outputs", [])
    ]
    printed = "".join(output.get("text", "") for output in outputs)
    assert ("differs from the one that produced" in printed) == edited
    assert ("To run yours" in printed) == edited


def test_ipython_s_syntax_in_a_saved_cell_harms_no_other_notebook(smoke, tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "notebooks")
    monkeypatch.setattr("octobert.pipeline.notebooks.FOLDER", tmp_path / "notebooks")
    before = {name: notebook_key(smoke, name) for name in ("04", "grounding_onset")}
    notebook = nbformat.read(path := find_notebooks(["04"])[0], 4)
    notebook.cells.append(nbformat.v4.new_code_cell("compare?"))
    nbformat.write(notebook, path)
    assert notebook_key(smoke, "04") != before["04"]
    assert notebook_key(smoke, "grounding_onset") == before["grounding_onset"]


def test_comments_and_docstrings_are_no_part_of_a_hash_but_every_value_is():
    assert source_hash("def f(x):\n    'Doc.'\n    return x  # note") == source_hash(
        "def f(x): return x"
    )
    sources = ["x = None", "x = 'None'", "x = 0", "x = False", "x = []", "x = ()", "x = ''"]
    assert len({source_hash(source) for source in sources}) == len(sources)


def test_reuse_old_takes_the_most_recent_older_run_and_names_it(new_study, capsys):
    run = new_study(BRIEF).train()
    older = {}
    for code, time in {"aaa": 1000, "mmm": 3000, "zzz": 2000}.items():
        older[code] = shutil.copytree(
            run.folder, run.folder.with_name(f"octobert-{run.key}-{code}")
        )
        for path in older[code].iterdir():
            os.utime(path, (time, time))
    shutil.rmtree(run.folder)
    assert new_study(BRIEF | {"runtime.reuse_old": True}).train().folder == older["mmm"]
    assert f"Reusing {older['mmm']}" in capsys.readouterr().err


def test_after_an_upgrade_finetune_says_that_it_restarts_and_can_carry_on(smoke, tmp_path, capsys):
    write_lines(smoke.captions[:200], corpus := tmp_path / "corpus.jsonl")
    command = ["finetune", str(corpus), f"--out={tmp_path}/mine", "--steps=2"]
    command += [f"--model={smoke.train().folder}", "--set=fast_mapping.experience=100"]
    command += ["--set=baselines.language_model.layers=1"]
    assert main(command) == 0
    (folder,) = (tmp_path / "mine" / "runs").iterdir()
    old = folder.rename(folder.with_name(folder.name.partition("-")[0] + "-othercode"))
    capsys.readouterr()

    assert main([*command, "--reuse-old"]) == 0
    assert f"Reusing {old}" in capsys.readouterr().err and not folder.exists()
    assert main(command) == 0
    assert "again because the code changed. To keep the old run" in capsys.readouterr().err
    assert folder.exists()


def test_a_saved_table_keeps_every_digit_of_a_count(tmp_path):
    table = pd.DataFrame(
        {"count": [148_915, None, 222_912_345], "rate": [0.123456, 1e-7, 99_999.7]}
    )
    save_csv(table, tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text().split()
    assert lines[1:] == ["148915,0.12346", ",1e-07", "222912345,100000"]
