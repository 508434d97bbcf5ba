"""A reused result follows what made it."""

import shutil

import pandas as pd
import pytest
import torch
from test_reproduce import WRITES, write_notebook

from octobert import reproduce
from octobert.cli import main
from octobert.few_shot.learner import FewShotLearner
from octobert.few_shot.lessons import Lesson, first_pairs
from octobert.model.files import save_model
from octobert.pipeline.claims import read_effects
from octobert.pipeline.study import Study
from octobert.report.scorecards import own_effects, record

BRIEF = {"training.steps": 4}


def test_predictions_and_lessons_follow_the_weights(new_study):
    study = new_study(BRIEF)
    gova = study.gova
    lesson, tests = Lesson(first_pairs(gova.shots, gova.unseen, 1), 1, 1e-3, 0.4), gova.shots[:2]

    def results():
        return study.predictions("octobert", tests), FewShotLearner(study, "octobert").after(
            lesson, tests
        )

    before, model = results(), study.model()
    with torch.no_grad():
        model.word_head.output.weight.neg_()
    save_model(model, study.run().model_file)  # as if it were trained again, by other code
    after = results()
    assert before[0] != after[0] == study.test(model, tests) and before[1] != after[1]


def test_only_what_can_change_the_weights_changes_a_run(new_study):
    idle = [{"training.snapshots": [0.5]}, {"experiments.short": 0.5}, {"seeds": [0, 1]}]
    idle += [{"model.box_rule": "suppressed"}, {"training.mask_patterns": None}]
    assert {new_study(change).run().folder for change in idle} == {new_study().run().folder}


def test_a_snapshot_that_was_not_kept_is_made(new_study):
    new_study(BRIEF).train()
    later, kept = (new_study(BRIEF | {"training.snapshots": [0.75]}, n) for n in ("out", "kept"))
    made, right = (study.model("octobert", 3).state_dict() for study in (later, kept))
    torch.testing.assert_close(made, right, atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_result_that_another_run_overwrote_is_not_up_to_date(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "ROOT", tmp_path)
    (tmp_path / "notebooks").mkdir()
    write_notebook(tmp_path / "notebooks" / "00_first.ipynb", WRITES)
    command = ["reproduce", "--profile=smoke", f"--out={tmp_path}/out"]
    assert main(command) == 0
    (result := tmp_path / "out" / "figures" / "result.csv").write_text("other settings")
    assert main(command) == 0 and result.read_text() == "x"


def test_verdicts_belong_to_the_settings_and_the_data_that_ran(new_study):
    record(new_study(), "unseen-located", pd.Series([2, 1, 3]))
    assert len(own_effects(new_study())) == 1
    assert own_effects(new_study({"training.rate": 0.5})).empty
    record(other := new_study({"seed": 1, "gova.seed": 1}), "unseen-located", pd.Series([5, 4, 6]))
    assert read_effects(other.figures)["effect"].tolist() == [5]


def test_a_second_reproduce_on_one_folder_is_refused(new_study, capsys):
    with (study := new_study()).exclusively():
        assert main(["reproduce", "--profile=smoke", f"--out={study.out}", "--only=10"]) == 1
    assert "another `reproduce` is writing there" in capsys.readouterr().err


def test_every_kind_of_truncated_cache_file_is_made_again(smoke, tmp_path):
    def results():
        study = Study("smoke", out=tmp_path, overrides=BRIEF)
        tests = study.gova.seen_tests[:4]
        return study.predictions("octobert", tests), study.features[tests[0].picture].tolist()

    smoke.features  # noqa: B018
    shutil.copytree(smoke.cache, tmp_path / "cache")
    whole = results()
    files = [path for path in (tmp_path / "cache").rglob("[!.]*") if path.is_file()]
    assert {".json", ".npy", ".png"} <= {path.suffix for path in files}
    for path in files:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again = results()
    assert again[0] == whole[0] and torch.allclose(
        *(torch.tensor(r[1]) for r in (again, whole)), atol=1e-2
    )
