"""The one rule for reuse: a result follows its inputs, its settings and its code."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
from filelock import FileLock

from octobert import FewShotLearner, Lesson, Study, first_pairs, save_model
from octobert.cli import main
from octobert.core.storage import ROOT, atomic
from octobert.experiments import evaluate_variant, list_names
from octobert.experiments.plan import planned_measurements
from octobert.pipeline.claims import read_effects
from octobert.pipeline.measurement import Measurement
from octobert.report import record_claims, scorecards, table_of

BRIEF = {"training.steps": 4}


def answers(study, variant="octobert"):
    study.train(variant)
    return study.measure(evaluate_variant, [variant])


def own_verdicts(study):
    return scorecards(study)[f"this run ({study.profile.name})"].query("seeds > 0")


def test_outcomes_and_lessons_follow_the_weights(new_study):
    study = new_study(BRIEF)
    gova = study.gova
    lesson, tests = Lesson(first_pairs(gova.shots, gova.unseen, 1), 1, 1e-3, 0.4), gova.shots[:2]

    def results():
        after = FewShotLearner(study, "octobert").after(lesson, tests)
        return answers(study)["log_prob"].sum(), after

    before, model = results(), study.model()
    assert results() == before
    with torch.no_grad():
        model.word_head.output.weight.neg_()
    save_model(model, study.run().model_file)  # as if it were trained again, on another processor
    after = results()
    assert before[0] != after[0] and before[1] != after[1]


def test_an_edited_word_list_gets_its_own_scores(new_study, smoke, tmp_path):
    for words in (smoke.gova.seen[:3], smoke.gova.seen[3:5]):
        (file := tmp_path / "words.txt").write_text("\n".join(words))
        study = new_study(BRIEF | {"gova.seen": str(file)})
        seen = answers(study).query("row == 'octobert' and split == 'seen'")
        right = study.test(study.model(), study.gova.seen_tests)
        assert seen[["word", "rank"]].to_numpy().tolist() == [[p.word, p.rank] for p in right]
    assert len(list(study.out.glob("outcomes-*/answers/*.xz"))) == 1  # the first are put aside


PLUGIN = """
from octobert import OctoBERT, register_model
SCALE = 1
class Scaled(OctoBERT):
    "Words count for more."
    def losses(self, *arguments):
        return {name: SCALE * loss for name, loss in super().losses(*arguments).items()}
register_model("scaled", Scaled)
"""


def test_an_outcome_follows_a_plugin_s_code_and_not_its_comments(new_study, tmp_path):
    def key(source):
        (plugin := tmp_path / "plugin.py").write_text(source)
        variant = {"variants.mine.changes": {"model.architecture": "scaled"}}
        study = new_study(variant | {"plugins": [str(plugin)]})
        return str(Measurement(study, evaluate_variant, "mine", 0).key)

    first = key(PLUGIN)
    assert key("# mine\n" + PLUGIN.replace("count for more", "weigh more")) == first
    assert key(PLUGIN.replace("SCALE = 1", "SCALE = 2")) != first
    assert key(PLUGIN) == first  # and back again, in the same process


def test_a_run_follows_the_model_s_code_and_the_old_one_can_be_carried_on(new_study, tmp_path):
    old = new_study(BRIEF).train()
    shutil.copytree(ROOT / "src" / "octobert", package := tmp_path / "src" / "octobert")
    (tmp_path / "params").symlink_to(ROOT / "params")
    source = (heads := package / "model" / "heads.py").read_text()
    code = "import sys, json, octobert as o; out, settings = sys.argv[1], json.loads(sys.argv[2])\n"
    code += "for flag in False, True:\n"
    code += " print(o.Study('smoke', out=out, overrides=settings | {'runtime.reuse_old': flag})"
    code += ".run().folder.name)"

    def folders(edited):
        assert edited != source
        heads.write_text(edited)
        command = [sys.executable, "-c", code, tmp_path / "out", json.dumps(BRIEF)]
        variables = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.check_output(command, env=variables, text=True).split()

    assert (
        folders("# A note\n" + source.replace("in form,", "in its form,")) == [old.folder.name] * 2
    )
    by_default, carried_on = folders(source.replace("nn.GELU()", "nn.ReLU()"))
    assert by_default != old.folder.name == carried_on and old.finished


def test_naming_follows_its_vectors_and_its_text_encoder(new_study, tmp_path):
    def changed(vectors, changes=()):
        (file := tmp_path / "vectors.txt").write_text(vectors)
        return new_study({"naming.vectors": str(file), **dict(changes)})

    def key(study):
        return str(Measurement(study, list_names, "namers", 0).key)

    first = key(study := changed("cup 1 0"))
    record_claims(study, {"wac-names-best": pd.Series([2, 1, 3])})
    record_claims(study, {"unseen-located": pd.Series([2, 1, 3])})
    assert len(own_verdicts(study)) == 2
    assert key(study := changed("cup 0 1")) != first
    assert list(own_verdicts(study).index) == ["unseen-located"]
    assert own_verdicts(
        changed("cup 1 0", {"model.text.name": "distilbert/distilroberta-base"})
    ).empty


def test_every_experiment_has_the_same_key_in_another_process(smoke):
    code = "import sys; from octobert import Study\n"
    code += "from octobert.experiments.plan import planned_measurements as planned\n"
    code += "print(*(each.key for each in planned(Study('smoke', out=sys.argv[1]))))"
    variables = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code, smoke.out], env=variables)
    assert printed.decode().split() == [str(each.key) for each in planned_measurements(smoke)]


def test_only_what_can_change_the_weights_changes_a_run(new_study):
    idle = [{"training.snapshots": [0.5]}, {"experiments.short": 0.5}, {"seeds": [0, 1]}]
    idle += [{"model.box_rule": "suppressed"}, {"training.mask_patterns": None}]
    assert {new_study(change).run().folder for change in idle} == {new_study().run().folder}


def test_a_snapshot_that_was_not_kept_is_made(new_study):
    new_study(BRIEF).train()
    later, kept = (new_study(BRIEF | {"training.snapshots": [0.75]}, n) for n in ("out", "kept"))
    made, right = (study.model("octobert", 3).state_dict() for study in (later, kept))
    torch.testing.assert_close(made, right, atol=0, rtol=0)


def test_verdicts_belong_to_the_settings_and_the_data_that_ran(new_study):
    record_claims(new_study(), {"unseen-located": pd.Series([2, 1, 3])})
    assert len(own_verdicts(new_study())) == 1
    assert own_verdicts(new_study({"training.rate": 0.5})).empty
    other = new_study({"seed": 1, "gova.seed": 1})
    record_claims(other, {"unseen-located": pd.Series([5, 4, 6])})
    assert read_effects(other.figures)["effect"].tolist() == [5]


def test_a_variant_named_like_a_number_keeps_its_row(smoke, new_study, tmp_path):
    (profile := tmp_path / "p.yml").write_text("extends: smoke\nvariants: {010: {changes: {}}}")
    study = Study(profile, out=new_study().out, overrides=BRIEF)
    assert set(table_of(study, answers(study, "010"))["model"]) == {"010"}


def test_writers_with_one_process_id_get_scratch_files_of_their_own(tmp_path):
    with atomic(tmp_path / "a") as first, atomic(tmp_path / "a") as second:
        first.write_text("first")
        second.write_text("second")
        assert first.read_text() == "first"


def test_a_second_reproduce_on_one_folder_is_refused(new_study, capsys):
    with FileLock((out := new_study().out) / ".lock"):
        assert main(["reproduce", "--profile=smoke", f"--out={out}", "--only=10"]) == 1
    assert "another `reproduce` is writing there" in capsys.readouterr().err


def test_every_kind_of_truncated_cache_file_is_made_again(smoke, tmp_path):
    def results():
        study = Study("smoke", out=tmp_path, overrides=BRIEF)
        tests = study.gova.seen_tests[:4]
        return study.test(study.model(), tests), study.features[tests[0].picture]

    smoke.features  # noqa: B018
    shutil.copytree(smoke.cache, tmp_path / "cache")
    whole = results()
    files = [path for path in (tmp_path / "cache").rglob("[!.]*") if path.is_file()]
    assert {".json", ".npy", ".png"} <= {path.suffix for path in files}
    for path in files:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again = results()
    assert [p.log_prob for p in again[0]] == pytest.approx([p.log_prob for p in whole[0]], abs=1e-2)
    torch.testing.assert_close(again[1], whole[1], atol=1e-2, rtol=0)
