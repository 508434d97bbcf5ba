"""The ablations and baselines: that they are matched, and that each does its own job."""

import json
import math

import pytest
import torch
from conftest import PAPER_WIRING
from transformers import AutoModelForMaskedLM

from octobert import InputError, load_model, load_profile, save_model
from octobert.baselines.detector import Detr
from octobert.core.settings import DetectorSettings
from octobert.experiments import count_size, first_steps_runs, kl_bits, unigram_kl
from octobert.inputs.pixels import View, read_pixels
from octobert.metrics import iou_all, iou_any, read_answers, write_tests
from octobert.metrics.evaluation import cloze_batch, locate, run_model
from octobert.model import as_corners, count_targets
from octobert.model.files import saved_weights
from octobert.pipeline import variant_profile
from octobert.pipeline.variants import BUILT_IN
from octobert.training import BatchLoader, ProcessGroup, Trainer
from octobert.training.loop import log_spaced

BRIEF = {"training.steps": 6, "experiments": {"short": 0.5, "fine_tune_steps": 2}}


def features_of(study, profile):
    return study.dataset.features(profile.model, [caption.picture for caption in study.captions])


def first_batch(study, variant, step=0):
    profile = variant_profile(study.profile, variant)
    (batch,) = BatchLoader(study.dataset.examples, profile, features_of(study, profile))[step]
    return batch


def test_compared_variants_read_the_same_captions_under_the_same_masks(either_study):
    ours = first_batch(either_study, "octobert", 3)
    regions = ["detect-and-recognize"] if either_study.features else []
    for variant in [
        "without-init",
        "equal-depth",
        "without-g",
        "without-o",
        "text-only",
        "without-init-g",
        *regions,
    ]:
        theirs = first_batch(either_study, variant, 3)
        assert torch.equal(ours.ids, theirs.ids) and torch.equal(ours.labels, theirs.labels)
    whole = first_batch(either_study, "localiser", 3)
    assert len(whole.labels) == 0
    assert torch.equal(whole.ids.flatten()[ours.masked_positions], ours.labels)


@pytest.mark.parametrize("name", ["demo", "flickr-cpu", "paper"])
def test_the_ablations_without_objects_match_the_depth_and_the_layers_weights(name):
    full = load_profile(name).model
    flat = variant_profile(load_profile(name), "without-o").model

    def weights(layers, attentions, feed_forward):
        return layers * (4 * attentions * full.width**2 + 2 * full.width * feed_forward)

    decoders = full.object_layers + full.text_layers
    wanted = weights(full.encoder_layers, 1, full.feed_forward)
    wanted += weights(decoders, 2, full.feed_forward)
    assert flat.encoder_layers == full.encoder_layers + decoders
    assert weights(flat.encoder_layers, 1, flat.feed_forward) == pytest.approx(wanted, rel=0.01)


def test_the_control_of_equal_depth_differs_from_without_init_only_in_its_text_weights():
    profile = load_profile("flickr-cpu")
    control, random = (variant_profile(profile, name) for name in ("equal-depth", "without-init"))
    assert control.model.text.layers == random.model.text.layers < profile.model.text.layers
    assert control.changed({"model.text": {"pretrained": False, "frozen": False}}) == random


def test_the_first_steps_in_a_run_of_their_own_give_the_long_runs_curve(new_study):
    study = new_study(BRIEF | {"experiments.first_steps": 0.5})
    first = unigram_kl(study, first_steps_runs(study.profile, "octobert")[0].train(study)).tolist()
    whole = unigram_kl(study, study.train("octobert")).tolist()
    assert first == pytest.approx(whole[:3], abs=1e-3)


def test_a_short_run_ends_at_the_snapshot_of_a_long_one(new_study):
    long = new_study(BRIEF).model("octobert", 3)
    short = new_study(BRIEF | {"training.stop": 0.5}).model("octobert")
    torch.testing.assert_close(saved_weights(long), saved_weights(short), atol=0, rtol=0)
    with pytest.raises(InputError, match=r"kept at steps \[1, 2, 3, 6\], and not at 4"):
        new_study(BRIEF).model("octobert", 4)


def test_a_fine_tuning_starts_from_its_parents_snapshot(new_study, monkeypatch):
    study = new_study(BRIEF)
    parent = study.model("without-g", 3)
    monkeypatch.setattr(Trainer, "optimiser_step", lambda *_: True)
    torch.testing.assert_close(saved_weights(study.model("without-g-ft", 3)), saved_weights(parent))
    assert study.run("without-g-ft", 3).folder != study.run("without-g-ft").folder


@pytest.mark.parametrize("variant", [name for name in BUILT_IN if "-g" not in name])
def test_every_variant_trains_all_its_weights_and_is_read_back_whole(smoke, tmp_path, variant):
    profile, model = variant_profile(smoke.profile, variant), smoke.run(variant).untrained()
    learner, batch = (
        Trainer(model, profile, ProcessGroup(profile.runtime)),
        first_batch(smoke, variant),
    )
    reached = set()  # a parameter that gets no gradient would stall several processes
    for parameter in learner.trainable:
        parameter.register_post_accumulate_grad_hook(reached.add)
    assert learner.update(0, [batch], count_targets([batch]))["loss"].isfinite()
    assert len(reached) == len(learner.trainable)
    save_model(model, tmp_path / "m.safetensors")
    again = load_model(tmp_path / "m.safetensors")
    torch.testing.assert_close(run_model(again, batch), run_model(model, batch), atol=0, rtol=0)


def test_only_the_text_only_model_ignores_the_picture(smoke):
    tests = smoke.gova.seen_tests[:8]
    for variant, blind in (("text-only", True), ("without-o", False)):
        model = smoke.run(variant).untrained()
        answers = smoke.test(model, tests), smoke.controls(model, tests)["wrong-image"]
        right, wrong = ([p.log_prob for p in side] for side in answers)
        assert (right == pytest.approx(wrong, abs=1e-5)) == blind
        assert smoke.test(model, tests)[0].boxes is None


def test_the_language_model_is_transformers_own(smoke):
    ours, tests = smoke.run("language-model-ft").untrained(), smoke.gova.seen_tests[:4]
    theirs = AutoModelForMaskedLM.from_pretrained(ours.settings.text.name, num_hidden_layers=1)
    batch = cloze_batch(
        ours, smoke.dataset.tokeniser.clozes(tests), [t.picture for t in tests], None
    )
    logits = theirs(batch.ids, attention_mask=batch.attention_mask).logits.flatten(0, 1)[
        batch.masked_positions
    ]
    torch.testing.assert_close(run_model(ours, batch).word_logits, logits, atol=1e-4, rtol=1e-4)


def test_the_localiser_is_shown_the_word_that_it_is_given(smoke, monkeypatch):
    model, test = smoke.run("localiser").untrained(), smoke.gova.seen_tests[0]
    shown = []
    model.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    (found,) = locate(model, [test.filled("zebra")], smoke.features)
    (batch,) = shown
    assert smoke.dataset.tokeniser.mask_id not in batch.ids
    assert (
        "".join(
            smoke.dataset.tokeniser.decode(batch.ids.flatten()[batch.masked_positions].tolist())
        )
        == "zebra"
    )
    assert found.rank is None and found.gold_boxes == list(map(test.picture.to_pixels, test.boxes))


def test_blobs_find_the_things_of_generated_scenes(smoke):
    regions = features_of(smoke, variant_profile(smoke.profile, "detect-and-recognize"))
    overlaps = [
        iou_any(test.boxes, as_corners(regions[test.picture][:, :4].float()))
        for test in smoke.gova.seen_tests
    ]
    assert sum(overlaps) / len(overlaps) > 0.7


def test_detr_finds_the_subject_of_a_photograph(flickr):
    present = (c for c in flickr.captions if c.picture.path and c.phrases)
    caption = next(c for c in present if c.text[: c.phrases[0].end].endswith(" brown dog"))
    detector = Detr(DetectorSettings(name="facebook/detr-resnet-50", size=256, regions=3))
    (regions,) = detector(read_pixels(caption.picture, View(256, 256))[None])
    assert regions.shape == (3, 4 + 256)
    assert max(iou_all(caption.phrases[0].boxes, [b]) for b in as_corners(regions[:, :4])) > 0.6


def test_the_recogniser_learns_to_pick_the_best_region(smoke):
    profile = variant_profile(smoke.profile, "detect-and-recognize")
    profile = profile.changed({"training": {"steps": 80, "weights.mlm": 0}})
    batch, model = (
        first_batch(smoke, "detect-and-recognize"),
        smoke.run("detect-and-recognize").untrained(),
    )
    learner = Trainer(model, profile, ProcessGroup(profile.runtime))
    for step in range(80):
        learner.update(step, [batch], count_targets([batch]))
    output, overlaps = run_model(model, batch), []
    for row, count in enumerate(batch.box_counts):
        picked = model.boxes_at(output, row, batch.box_tokens[row, 0].nonzero()[:, 0])
        own = batch.box_tokens[row, :count].eq(batch.box_tokens[row, 0]).all(dim=1)
        overlaps.append(iou_any(picked, as_corners(batch.boxes[row, :count][own])))
    assert sum(overlaps) / len(overlaps) > 0.65


def test_table_2_counts_what_was_read(new_study):
    study = new_study(BRIEF | PAPER_WIRING)
    count = count_size.function
    full, blind = (count(study, variant).iloc[0] for variant in ("octobert", "text-only"))
    assert full["captions"] == 6 * 16 and full["parameters"] - full["trained"] > 50_265 * 768
    assert blind[["steps", "images", "captions"]].tolist() == [3, 0, 3 * 16]


def test_kl_worked_by_hand():
    unigram = torch.tensor([0.5, 0.5, 0.0])  # a word that never occurs adds nothing
    # ½ log2(½ / ¼) + ½ log2(½ / ⅛) = 1.5 bits, and ½ log2(1) + ½ log2(2) = 0.5 bits.
    answers = torch.tensor([[1 / 4, 1 / 8, 5 / 8], [1 / 2, 1 / 4, 1 / 4]])
    assert kl_bits(unigram.numpy(), answers.log().mean(dim=0)) == pytest.approx((1.5 + 0.5) / 2)


def test_kl_is_probed_at_log_spaced_steps(new_study):
    assert sorted(log_spaced(45)) == [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 45]
    study = new_study(BRIEF | {"training.rate": 1e-9})
    curve = unigram_kl(study, study.train("octobert"))
    assert curve.index.tolist() == [1, 2, 3, 4, 5, 6]
    # An untrained head is nearly even, which is log2(V) − H(unigram) bits away.
    shares = (
        study.dataset.token_counts[study.dataset.token_counts > 0]
        / study.dataset.token_counts.sum()
    )
    even = math.log2(len(study.dataset.vocabulary)) + sum(p * math.log2(p) for p in shares)
    assert curve[1] == pytest.approx(even, abs=0.6)


def test_an_outside_models_answers_to_the_written_tests_are_sorted_into_splits(smoke, tmp_path):
    write_tests(smoke.gova.tests, path := tmp_path / "m.jsonl")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert all(line["caption"].count("<mask>") == 1 for line in lines)
    answers = [line | {"rank": 1, "log_prob": 0, "boxes": line["gold_boxes"]} for line in lines]
    path.write_text("\n".join(map(json.dumps, answers)))
    splits = read_answers(path, smoke.gova.tests)
    for split, tests in smoke.gova.tests.items():
        assert [p.word for p in splits[split]] == [test.word for test in tests]
    # As in a predictions file, which has no ids.
    path.write_text(json.dumps(answers[0] | {"id": None, "word": "blicket"}))
    with pytest.raises(InputError, match="m.jsonl: .*1 unknown .first: 'blicket'"):
        read_answers(path, smoke.gova.tests)


@pytest.mark.parametrize(("patterns", "masking"), [(2, "mask_pattern"), (None, "mask_tokens")])
def test_the_kl_probe_masks_as_the_model_is_trained(new_study, monkeypatch, patterns, masking):
    other = ({"mask_pattern", "mask_tokens"} - {masking}).pop()
    monkeypatch.setattr(f"octobert.training.loader.{other}", None)
    run = new_study({"training": {"steps": 2, "mask_patterns": patterns}}).train()
    assert run.probes().index.tolist() == [1, 2]
