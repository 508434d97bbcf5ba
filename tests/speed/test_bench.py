"""That the benchmark compares like with like. Its speeds are never asserted."""

import json
from collections import Counter

import pytest
import torch
from conftest import PAPER_WIRING, fresh_model

from octobert.cli import main
from octobert.metrics.evaluation import run_model
from octobert.speed.bench import count_gflop
from octobert.speed.plain_step import PlainBatchLoader, PlainOctoBERT
from octobert.training import BatchLoader, ProcessGroup, Trainer


def test_both_sides_see_the_same_captions_under_the_same_views(new_study):
    study = new_study(PAPER_WIRING)
    tuned, plain = (
        kind(study.dataset.examples, study.profile, None)
        for kind in (BatchLoader, PlainBatchLoader)
    )
    ours, theirs = (
        Counter((index, group.view) for step in stream.plan_epoch(0) for index, group in step)
        for stream in (tuned, plain)
    )
    assert ours == theirs
    assert len(tuned[0][0].images) < len(plain[0][0].images) == study.profile.training.batch_size


def test_the_plain_model_computes_the_same_function(new_study):
    study = new_study(PAPER_WIRING | {"training.augmentation": {"crop": 0, "short_sides": [64]}})
    tuned, plain = fresh_model(study), PlainOctoBERT(study.profile.model, study.dataset.vocabulary)
    plain.load_state_dict(tuned.state_dict())
    (batch,) = BatchLoader(study.dataset.examples, study.profile, None)[0]
    torch.testing.assert_close(run_model(plain, batch), run_model(tuned, batch), atol=1e-4, rtol=0)


def test_the_padding_that_a_gpu_gets_does_not_count_as_arithmetic(new_study):
    study, counts = new_study(PAPER_WIRING), []
    loader = BatchLoader(
        study.dataset.examples[: study.profile.training.batch_size], study.profile, None
    )
    for padded in (False, True):
        trainer = Trainer(fresh_model(study), study.profile, ProcessGroup(study.profile.runtime))
        trainer.few_shapes = trainer.model.image_encoder.few_shapes = padded
        counts.append(count_gflop(trainer, loader))
    assert counts[0] == counts[1] > 0


def test_bench_prints_its_four_figures(capsys):
    assert main(["bench", "--json", "--profile", "smoke", "--images", "8"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["captions"] == 32  # the whole batches among 8 × 5 captions
    ratio = result["tuned_captions_per_s"] / result["plain_captions_per_s"]
    assert result["speedup"] == pytest.approx(ratio, abs=0.01)
    assert result["tuned_gflops"] > 0 and result["matmul_gflops"] > 0
