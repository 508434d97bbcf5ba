"""The position head as a setting of its own, and the runs that notebook 4b compares."""

import pytest
import torch

from octobert import InputError, load_model, load_profile, save_model
from octobert.experiments import train_alignment_heads
from octobert.model.files import saved_weights
from octobert.pipeline import variant_profile

BRIEF = {"training.steps": 4, "experiments": {"short": 0.5, "fine_tune_steps": 2}}


def changed_parts(before, after):
    old, new = saved_weights(before), saved_weights(after)
    return {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])}


@pytest.mark.parametrize(
    ("name", "head", "own", "other"),
    [
        ("paper", None, "linear", "pointer"),
        ("flickr-cpu", None, "pointer", "linear"),
        ("flickr-cpu", "linear", "linear", "pointer"),
    ],
)
def test_the_other_head_is_the_one_that_the_profile_lacks(name, head, own, other):
    profile = load_profile(name, {"model.position_head": head})
    variants = "octobert", "without-g-ft", "other-head", "without-g-ft-other-head"
    assert [variant_profile(profile, v).model.head for v in variants] == [own, own, other, other]


def test_without_grounding_the_head_makes_no_difference_to_the_rest(new_study, monkeypatch):
    """So one w/o G model is a fair start for both heads."""
    study = new_study(BRIEF)
    pointer, start = study.model("without-g"), study.run("without-g")
    linear = study.changed({"model.position_head": "linear"})
    head = linear.run("without-g").untrained().position_head
    untrained = start.untrained

    def with_linear_head(run):
        model = untrained()
        model.settings, model.position_head = run.profile.model, head
        return model

    monkeypatch.setattr(type(start), "untrained", with_linear_head)
    assert changed_parts(pointer, linear.model("without-g")) == {"position_head"}


def test_a_fine_tuning_with_the_other_head_keeps_all_else_of_its_parent(new_study, tmp_path):
    study = new_study(BRIEF)
    parent = study.model("without-g")
    assert not changed_parts(parent, study.run("without-g-ft").initial())
    save_model(study.run("without-g-ft-other-head").initial(), tmp_path / "start.safetensors")
    start = load_model(tmp_path / "start.safetensors")
    assert changed_parts(parent, start) == {"position_head"}
    assert start.position_head.output.out_features == study.profile.model.positions


def test_a_variant_may_differ_from_its_parent_in_no_other_part(new_study):
    wider = {"parent": "without-g", "changes": {"model.queries": 3}}
    with pytest.raises(InputError, match="of the same model"):
        new_study({"variants": {"wider": wider}}).train("wider")


def test_a_read_out_trains_the_alignment_heads_alone(new_study):
    study = new_study(BRIEF)
    trained = train_alignment_heads(study, study.model("without-g"))
    moved = changed_parts(study.model("without-g"), trained)
    assert moved == {"position_head", "contrastive_head"}


@pytest.mark.parametrize(
    ("losses", "reached"), [([5, 4, 3, 2, 1], [2, 4, 8, 16]), ([4] * 5, [2, 4, 8])]
)
def test_earlier_rounds_are_those_of_the_whole_run(new_study, monkeypatch, losses, reached):
    def validate(loop):
        ends = loop.round_ends
        return {"val_log_ppl": losses[ends.index(loop.done)] if loop.done in ends else 9}

    monkeypatch.setattr("octobert.training.loop._Loop._validate", validate)
    settings = BRIEF | {"experiments.fine_tune_rounds": 5}
    run = new_study(settings).run("without-g-ft")
    early = run.earlier_rounds()
    assert [*early] == [*run.earlier_rounds()] == reached
    assert new_study(settings).run("without-g-ft").last_logged == reached[-1]

    whole = new_study(settings, "whole").train("without-g-ft")
    assert not changed_parts(early[4], load_model(whole.snapshot_file(4)))
    assert new_study(settings).train("without-g-ft").weights == whole.weights
