"""RoBERTa's frozen layers: their cache, the fixed masks, and that no mask gives its word away."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import fresh_model

from octobert.inputs import FeatureCache
from octobert.inputs.shard_store import ShardStore
from octobert.inputs.text_cache import TextCache
from octobert.metrics.evaluation import cloze_batch, run_model
from octobert.pipeline import variant_profile
from octobert.training import BatchLoader
from octobert.training.augmentation import mask_pattern

CACHED = {"model.text.layers": 1, "training": {"mask_patterns": 2, "mask_groundable": 0.5}}


def test_cached_states_give_the_answers_of_live_ones(new_study):
    study = new_study(CACHED)
    model, (batch,) = (
        fresh_model(study),
        BatchLoader(study.dataset.examples, study.profile, study.features)[0],
    )
    assert batch.text_states is not None
    cached, live = (run_model(model, own) for own in (batch, batch._replace(text_states=None)))
    torch.testing.assert_close(cached.word_logits, live.word_logits, atol=0.03, rtol=0)


def test_nothing_that_the_model_reads_depends_on_a_masked_word(new_study):
    study = new_study(CACHED)
    model, settings, mask_id = (
        fresh_model(study),
        study.profile.training,
        study.dataset.tokeniser.mask_id,
    )
    items = [mask_pattern(own, settings, mask_id, 0) for own in study.dataset.examples[:8]]
    others = [
        mask_pattern(replace(m.example, ids=m.example.ids + m.is_masked), settings, mask_id, 0)
        for m in items
    ]
    shown = [item.example.picture for item in items]
    ours, theirs = (cloze_batch(model, own, shown, study.features) for own in (items, others))
    assert len(ours.labels) and (ours.labels != theirs.labels).all()
    assert ours.ids.equal(theirs.ids) and ours.text_states.equal(theirs.text_states)
    assert all(map(torch.equal, run_model(model, ours)[:5], run_model(model, theirs)[:5]))


def test_filling_waits_only_for_what_is_missing_and_does_not_repeat_it(
    new_study, tmp_path, monkeypatch
):
    study, waits = new_study(CACHED), []
    cache, inputs = TextCache(tmp_path, study.profile.model.text), [study.dataset.examples[0].ids]

    @contextmanager
    def held_by_another_process(path):
        waits.append(path)
        cache._compute(inputs)
        monkeypatch.setattr(ShardStore, "write", lambda *_: pytest.fail("repeated"))
        yield

    monkeypatch.setattr("octobert.inputs.text_cache.lock", held_by_another_process)
    cache.fill(inputs)
    cache.fill(inputs)
    assert len(waits) == 1


def test_two_patterns_hide_each_groundable_word_once(new_study):
    study = new_study(CACHED)
    for own in study.dataset.examples[:100]:
        first, second = (mask_pattern(own, study.profile.training, 0, k).is_masked for k in (0, 1))
        assert np.all((first ^ second)[own.groundable])


def test_without_init_has_no_pretrained_text_weights_or_states(new_study):
    study = new_study(CACHED | {"experiments.without_init_layers": 0})
    profile = variant_profile(study.profile, "without-init")
    assert not profile.model.text.pretrained and profile.model.text.layers == 0
    assert BatchLoader(study.dataset.examples, profile, study.features)[0][0].text_states is None


def test_filling_covers_every_input_of_a_run_of_many_epochs(new_study, tmp_path, monkeypatch):
    study = new_study(CACHED | {"training.steps": 12, "training.batch_size": 4})
    features = FeatureCache(tmp_path, study.profile.model)
    loader = BatchLoader(study.dataset.examples[:11], study.profile, features)  # 3 are dropped
    loader.fill()
    monkeypatch.setattr(TextCache, "_compute", lambda *_: pytest.fail("a step had to wait"))
    assert all(loader[step][0].text_states is not None for step in range(len(loader)))
