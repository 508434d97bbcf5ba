"""Training in rounds until validation stops improving, and grounding for a part of the steps."""

import pytest
import torch

from octobert.checkpoints.loading import weights_hash
from octobert.experiments.schedules import onset_runs, shortened
from octobert.training import Run, learning_rates

ROUNDS = {"training": {"steps": 16, "rounds": 4, "snapshots": []}, "runtime.validate_every": 100}


def test_each_round_has_its_own_warm_up_and_decay(smoke):
    settings = smoke.profile.changed(ROUNDS).changed({"training": {"warmup": 0, "decay": 1}})
    rates = [learning_rates(step, settings.training)[0] for step in range(16)]
    shares = [left / length for length in (2, 2, 4, 8) for left in range(length, 0, -1)]
    assert rates == pytest.approx([share * settings.training.rate for share in shares])


@pytest.mark.parametrize(
    ("losses", "trained", "kept"),
    [
        ([5, 4, 3, 2], 16, 16),
        ([5, 4, 4.5, 4.2], 16, 4),
        ([5, 4.995, 4, 3], 16, 16),
        ([5, 5.1, 4.995], 8, 8),
        ([float("inf")] * 3, 8, 2),
    ],
)
def test_rounds_stop_when_two_gain_nothing(new_study, monkeypatch, losses, trained, kept):
    scores = iter(losses)
    monkeypatch.setattr("octobert.training.loop.score", lambda _: {"log_ppl": next(scores)})
    study = new_study(ROUNDS)
    run = study.train()
    assert (run.log().index[-1], run.trained_steps) == (trained, kept)
    assert weights_hash(run.model_file) == weights_hash(run.snapshot_file(kept))

    run.model_file.unlink()  # as if killed after its last checkpoint
    assert study.train().log().index[-1] == trained
    assert weights_hash(run.model_file) == weights_hash(run.snapshot_file(kept))


def test_a_branch_is_the_run_that_was_trained_from_the_start(new_study, monkeypatch):
    changes = {"experiments.onsets": [0.5]}
    branched, whole = new_study(changes, "branched"), new_study(changes, "whole")
    starts = []
    rewind = Run.rewind
    monkeypatch.setattr(Run, "rewind", lambda run, step: (starts.append(step), rewind(run, step)))
    runs = [planned.train(branched) for planned in onset_runs(branched.profile, "octobert")]
    assert sorted(starts) == [0, 0, 0, 4]  # two whole runs, a trunk, and a run that goes on from it
    assert [run.profile.training.grounded for run in runs] == [(0, 0.25), (0, 1), (0.5, 1)]

    models = (
        study.changed(shortened(study.profile, 0.2))
        .changed({"training.grounded": (0.5, 1)})
        .model()
        for study in (branched, whole)
    )
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)


def test_never_grounded_is_without_g(new_study):
    study = new_study({"training.steps": 4})
    never = study.changed({"training.grounded": (0, 0)}).model()
    torch.testing.assert_close(never.state_dict(), study.model("without-g").state_dict())
