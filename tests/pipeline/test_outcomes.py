"""Recording a study run by run, and reading the recorded one with no data."""

import json
import shutil

import pandas as pd
import pytest
import torch
from filelock import FileLock

from octobert import InputError, Study, read_outcomes, score_differences
from octobert.cli import main
from octobert.core.storage import PHOTOGRAPHS, RECORDED
from octobert.experiments import count_size, evaluate_variant
from octobert.experiments.few_shot_learning import (
    ranks_among_new_words,
    with_mismatched_images,
    with_raised_biases,
)
from octobert.experiments.gova_evaluation import restrict_vocabulary
from octobert.experiments.plan import planned_measurements
from octobert.metrics.outcomes import origin_of, outcome_file
from octobert.record import record, record_side_by_side

BRIEF = {"training.steps": 4}


def test_losing_the_runs_costs_only_the_model_in_hand(new_study, tmp_path):
    study, kept = new_study(BRIEF), tmp_path / "kept"
    assert ("answers", "text-only", 0) in record(study, kept, ["text-only", "answers"])
    origin = origin_of(outcome_file(kept, "answers", "text-only", 0))
    assert origin.format == 1 and "CPU" in origin.processor
    answers = read_outcomes(folder=kept).query("split == 'seen'")
    assert answers["id"].tolist() == [test.id for test in study.gova.seen_tests]
    ranks = [own.rank for own in study.test(study.model("text-only"), study.gova.seen_tests)]
    assert answers["rank"].tolist() == ranks

    shutil.rmtree(study.out / "models")
    assert (
        record(study, kept, ["text-only", "answers"]) == [] and not study.run("text-only").finished
    )
    assert record(study, kept, ["text-only", "curves"]) == [("curves", "text-only", 0)]

    # On another processor the same seed gives other weights.
    beside = kept / "answers" / "text-only.0.json"
    beside.write_text(json.dumps(json.loads(beside.read_text()) | {"weights": "other"}))
    again = record(study, kept, ["text-only", "sizes"])
    assert sorted(experiment for experiment, _, _ in again) == ["answers", "sizes"]
    with pytest.raises(InputError, match="--only octobrt: no such"):
        record(study, kept, ["octobrt"])


def test_a_process_locks_only_what_it_wants_and_says_what_it_passes_over(
    new_study, tmp_path, capsys
):
    study, only = new_study(BRIEF), ["text-only", "sizes"]
    shutil.rmtree(study.cache / "locks", ignore_errors=True)
    record(study, tmp_path / "first", only)
    locks = list(study.cache.glob("locks/*.0"))
    assert {path.name for path in locks} == {"corpus.0", "text-only.0"}
    with FileLock(locks[0]), FileLock(locks[1]):
        assert record(study, tmp_path / "second", only) == []
    assert "Another process has text-only, seed 0" in capsys.readouterr().err


def test_jobs_share_out_the_models_and_leave_a_notebook_nothing_to_measure(
    new_study, monkeypatch, capfd
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    study, models = new_study(BRIEF | {"runtime.jobs": 2}), ["text-only", "without-o"]
    record_side_by_side(study, [*models, "answers"])
    printed = capfd.readouterr().err
    assert [printed.count(f"answers of {model}, seed 0") for model in models] == [1, 1]
    monkeypatch.setattr("octobert.pipeline.measurement.write_outcome", None)
    assert set(study.measure(evaluate_variant, models)["model"]) == set(models)


def test_recording_into_another_study_s_folder_is_refused(new_study, tmp_path):
    only, kept = ["corpus", "splits"], tmp_path / "kept"
    record(new_study(), kept, only)
    before = {path: path.read_bytes() for path in kept.rglob("*.*")}
    with pytest.raises(InputError, match="is of a study with other settings or data"):
        record(new_study({"gova.seed": 1}, "other"), kept, only)
    assert before and before == {path: path.read_bytes() for path in kept.rglob("*.*")}


def test_a_damaged_or_newer_outcome_is_named(tmp_path):
    shutil.copytree(RECORDED / "tests", tmp_path / "tests")
    (table := outcome_file(tmp_path, "tests", "corpus", 0)).write_bytes(table.read_bytes()[:99])
    with pytest.raises(InputError, match="corpus.0.csv.xz: is damaged"):
        read_outcomes("tests", folder=tmp_path)
    (beside := tmp_path / "tests" / "corpus.0.json").write_text(
        beside.read_text().replace('"format": 1', '"format": 2')
    )
    with pytest.raises(InputError, match="corpus.0.json: format"):
        read_outcomes("tests", folder=tmp_path)


def recorded_plan():
    return planned_measurements(Study(PHOTOGRAPHS, recorded=True))


def test_precomputed_rows_keep_the_seed_that_made_them(tmp_path, capsys):
    study = Study(PHOTOGRAPHS, out=tmp_path, overrides={"seeds": [1, 2]}, recorded=True)
    sizes = study.measure(count_size, ["octobert", "localiser"])
    assert sizes["seed"].tolist() == [1, 2, 0]
    assert "sizes of localiser was precomputed for seed 0 only" in capsys.readouterr().err


@pytest.mark.parametrize("seeds", [[7], [0, 7]])
def test_a_seed_that_was_never_precomputed_is_refused(tmp_path, seeds):
    study = Study(PHOTOGRAPHS, out=tmp_path, recorded=True).changed({"seeds": seeds})
    with pytest.raises(InputError, match="has not been precomputed for seed 7"):
        study.measure(count_size, ["octobert"])


def test_recording_runs_the_notebook_that_defines_an_experiment_and_makes_no_table(new_study):
    study = new_study(BRIEF)
    assert ("no_warmup", "without-o", 0) in record(study, only=["without-o", "no_warmup"])
    stored = {path.parent.name + "/" + path.name for path in study.outcomes.glob("*/*.xz")}
    assert stored == {"tests/corpus.0.csv.xz", "no_warmup/without-o.0.csv.xz"}
    assert record(study, only=["without-o", "no_warmup"]) == [] and not study.figures.exists()


def test_what_is_recorded_has_todays_settings_a_clean_commit_and_no_text():
    planned = {outcome_file(RECORDED, *task.id): task for task in recorded_plan()}
    files = sorted(RECORDED.glob("*/*.xz"))
    assert files and sum(path.stat().st_size for path in files) < 15e6
    for path in files:
        origin = origin_of(path)
        assert origin.settings == planned[path].settings_hash, path
        assert "dirty" not in origin.commit
        columns = set(pd.read_csv(path, nrows=0))
        assert not columns & {"caption", "prompt", "boxes", "gold_boxes"}


def test_every_planned_run_is_recorded():
    missing = [task for task in recorded_plan() if not origin_of(outcome_file(RECORDED, *task.id))]
    assert [task.id for task in missing] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reproduce", "--set=training.steps=10"], "did not have this setting: training.steps"),
        (["reproduce", "--seed=7"], "did not have this setting: seed 7"),
        (["train"], "needs --data"),
    ],
)
def test_with_no_data_another_setting_is_refused(capsys, tmp_path, arguments, message):
    assert main([*arguments, f"--profile={PHOTOGRAPHS}", f"--out={tmp_path}/out"]) == 2
    assert message in (error := capsys.readouterr().err) and "--data" in error
    assert not (tmp_path / "out").exists()


def test_a_briefly_trained_model_beats_the_wrong_image_and_the_unigram_guess(tmp_path):
    changes = {"world.scenes": 1000, "gova.seen_tests": 15, "training.steps": 450}
    changes |= {"runtime.validate_every": 450, "runtime.checkpoint_every": 450}
    study = Study("smoke", out=tmp_path, overrides=changes | {"experiments.acquisition_steps": 1})
    model, tests = study.model(), study.gova.seen_tests
    own, controls = study.test(model, tests), study.controls(model, tests)
    assert score_differences(own, controls["wrong-image"]).loc["iou_all", "low"] > 0
    assert score_differences(own, controls["unigram-guess"]).loc["log_ppl", "high"] < -0.3


def test_raised_biases_give_each_new_word_its_share_and_no_skill(new_study):
    study = new_study(BRIEF)
    model = study.model()
    raised = with_raised_biases(study, model)
    moved = [
        name for name, own in raised.state_dict().items() if (own != model.state_dict()[name]).any()
    ]
    assert moved == ["word_head.output.bias"]
    rows = (raised.word_head.output.bias != model.word_head.output.bias).nonzero()[:, 0]
    word = study.dataset.tokeniser.decode(raised.word_head.vocabulary[rows[:1]])[0]
    single = [
        test
        for test in study.gova.validation
        if len(study.dataset.tokeniser.word_ids(test.word)) == 1
    ]
    answers = study.test(raised, [test.filled(word) for test in single])
    share = torch.tensor([own.log_prob for own in answers]).exp().mean()
    assert share == pytest.approx(1 / (len(study.gova.seen) + len(rows)), rel=0.1)
    assert ranks_among_new_words(study, raised, False).max() <= len(study.gova.unseen)


def test_wrong_pictures_keep_the_captions_and_the_set_of_pictures(smoke):
    shots = smoke.gova.shots
    wrong = with_mismatched_images(shots)
    assert [shot.prompt for shot in wrong] == [shot.prompt for shot in shots]
    assert sorted(s.picture.id for s in wrong) == sorted(s.picture.id for s in shots)
    assert all(a.picture != b.picture for a, b in zip(wrong, shots, strict=True))


def test_a_narrowed_language_model_keeps_the_odds_of_the_words_that_stay(smoke):
    test, other = (smoke.gova.seen_tests[0].filled(word) for word in ("red", "blue"))
    model = smoke.run("language-model-ft").untrained().eval()
    wide = smoke.test(model, [test, other])
    narrow = smoke.test(restrict_vocabulary(model, smoke.dataset.vocabulary), [test, other])
    gains = [b.log_prob - a.log_prob for a, b in zip(wide, narrow, strict=True)]
    assert gains[0] == pytest.approx(gains[1], abs=1e-4) and gains[0] > 0
