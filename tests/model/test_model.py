import math
from itertools import permutations

import pytest
import torch
from conftest import fresh_model

from octobert import load_profile, score
from octobert.metrics.evaluation import cloze_batch, run_model, word_outcome, wrong_pictures
from octobert.model import Output, box_scores, count_targets, match, select_boxes
from octobert.model.additions.anchored_decoder import fit_box
from octobert.model.additions.fine_grid import area_fractions, attention_loss
from octobert.model.image_encoder import patch_boxes
from octobert.model.losses import contrastive_loss, position_loss
from octobert.training import BatchLoader, ProcessGroup, Trainer, learning_rates
from octobert.training.optimisers import orthogonalise


@pytest.mark.parametrize("seed", range(5))
def test_the_matcher_agrees_with_brute_force(seed):
    cost = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(seed))
    counts = [3, 0, 5]  # fewer boxes than queries, none, and more
    pairs = torch.stack(match(cost, counts), dim=1).tolist()
    for layer in range(2):
        for caption, count in enumerate(counts):
            table = cost[layer, caption, :, :count]
            wide = table.T if count < 4 else table
            orders = permutations(range(wide.shape[1]), len(wide))
            best = min(sum(wide[i, j] for i, j in enumerate(order)) for order in orders)
            ours = [table[q, b] for *where, q, b in pairs if where == [layer, caption]]
            assert len(ours) == min(count, 4)
            assert float(sum(ours)) == pytest.approx(float(best), abs=1e-5)


def output_of(token_probs, no_object_probs, boxes=None):
    tokens, nothing = (torch.tensor([[probs]]).log() for probs in (token_probs, no_object_probs))
    return Output(None, boxes, tokens, nothing, None)


def test_the_alignment_losses_worked_by_hand():
    targets = torch.tensor([[[[True, True, False], [False, False, False]]]])
    output = output_of([[0.5, 0.25, 0], [0.1, 0.1, 0]], [0.25, 0.8])
    assert position_loss(output, targets, 0.1) == pytest.approx(math.log(8) - 0.1 * math.log(0.8))
    # Flat logits: the box picks among 2 real tokens, and each of its 2 tokens among 2 queries.
    loss = contrastive_loss(torch.zeros(1, 1, 2, 3), targets, torch.tensor([[True, True, False]]))
    assert loss == pytest.approx((math.log(2) + 2 * math.log(2)) / 2)


def test_a_words_boxes_are_those_of_confident_queries_that_point_at_any_of_its_masks():
    boxes = torch.tensor([[[[0.25, 0.25, 0.5, 0.5], [0.5, 0.5, 1, 1], [0.5, 0.5, 0.2, 0.2]]]])
    tokens = [[0.6, 0.0, 0.11], [0.0, 0.35, 0.34], [0.8, 0.09, 0.09]]
    output = output_of(tokens, [0.29, 0.31, 0.02], boxes)
    assert select_boxes(output, 0, torch.tensor([1, 2])) == [(0, 0, 0.5, 0.5)]


def test_suppression_keeps_one_box_for_each_object_that_the_word_names():
    left, right = [0.25, 0.5, 0.5, 1], [0.75, 0.5, 0.5, 1]
    boxes = torch.tensor([[[[0.25, 0.5, 0.48, 1], left, right, [0.5, 0.5, 0.2, 0.2]]]])
    tokens = [[0.0, 0.45, 0.45], [0.0, 0.5, 0.5], [0.0, 0.48, 0.48], [0.9, 0.0, 0.09]]
    output, mask = output_of(tokens, [0.1, 0.0, 0.04, 0.01], boxes), torch.tensor([2])
    assert box_scores(output, 0, mask).tolist() == pytest.approx([0.9, 1, 0.96, 0.099])
    assert len(select_boxes(output, 0, mask)) == 3
    assert select_boxes(output, 0, mask, "suppressed") == [(0, 0, 0.5, 1), (0.5, 0, 1, 1)]


def test_each_token_of_a_word_is_scored_at_its_own_mask():
    log_probs = torch.tensor([[0.5, 0.3, 0.2], [0.6, 0.1, 0.3]]).log()
    rank, log_prob = word_outcome(log_probs, torch.tensor([0, 2]))
    assert (rank, log_prob) == (2, pytest.approx(math.log(0.5 * 0.3) / 2))
    assert word_outcome(torch.zeros(1, 3), torch.tensor([0]))[0] == 3  # a tie is no hit


def test_an_output_does_not_depend_on_its_neighbours_in_the_batch(either_study):
    model = fresh_model(either_study)
    tests = either_study.gova.seen_tests[:8]
    items, shown = either_study.dataset.tokeniser.clozes(tests), [test.picture for test in tests]
    row = min(range(8), key=lambda n: len(items[n].ids))
    crowd = cloze_batch(model, items, shown, None)
    # A larger neighbour, so that both the tokens and the patches of this row are padded.
    crowd.images.append(torch.zeros(96, 128, 3, dtype=torch.uint8))
    together = run_model(model, crowd)
    alone = run_model(model, cloze_batch(model, [items[row]], [shown[row]], None))
    first, length = sum(int(item.is_masked.sum()) for item in items[:row]), len(items[row].ids)
    assert length < crowd.ids.shape[1]
    for ours, theirs in (
        (alone.word_logits[0], together.word_logits[first]),
        (alone.boxes[:, 0], together.boxes[:, row]),
        (alone.token_log_probs[:, 0], together.token_log_probs[:, row, :, :length]),
    ):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_cached_features_give_the_scores_that_pixels_give(smoke):
    model, tests = fresh_model(smoke), smoke.gova.seen_tests[:4]
    items, shown = smoke.dataset.tokeniser.clozes(tests), [test.picture for test in tests]
    cached, live = (
        run_model(model, cloze_batch(model, items, shown, f)) for f in (smoke.features, None)
    )
    torch.testing.assert_close(cached.word_logits, live.word_logits, atol=2e-3, rtol=0)


def test_one_batch_is_overfitted_and_the_backbone_stays_frozen(either_study):
    profile = either_study.profile.changed({"training": {"steps": 80, "batch_size": 4}})
    learner = Trainer(fresh_model(either_study), profile, ProcessGroup(profile.runtime))
    backbone = learner.model.image_encoder.backbone
    before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    batches = BatchLoader(either_study.dataset.examples, profile, either_study.features)[0]
    history = [learner.update(step, batches, count_targets(batches)) for step in range(80)]
    for name in ("mlm", "l1", "giou", "position", "contrastive"):
        assert history[-1][name] < 0.65 * history[0][name], name
    torch.testing.assert_close(backbone.state_dict(), before, atol=0, rtol=0)


def test_the_controls(smoke):
    tests = smoke.gova.seen_tests
    assert all(
        test.picture != other for test, other in zip(tests, wrong_pictures(tests), strict=True)
    )
    model = fresh_model(smoke)
    controls = smoke.controls(model, tests)
    assert score(controls["wrong-image"])["log_ppl"] != score(smoke.test(model, tests))["log_ppl"]
    assert controls["whole-image-box"][0].boxes == [(0, 0, 64, 64)]
    guess = next(
        p for p in controls["unigram-guess"] if len(smoke.dataset.tokeniser.word_ids(p.word)) == 1
    )
    uses = sum(caption.text.split().count(guess.word) for caption in smoke.gova.pretraining)
    total = sum(len(example.ids) - 2 for example in smoke.dataset.examples) + len(
        smoke.dataset.vocabulary
    )
    assert guess.log_prob == pytest.approx(math.log((uses + 1) / total))


def test_equal_weights_on_a_rectangle_of_patches_give_back_that_rectangle():
    weights = torch.zeros(4, 5)
    weights[1:3, 2:5] = 1 / 6
    box = fit_box(weights.view(1, 1, 20), patch_boxes(4, 5)[None])
    assert box.flatten().tolist() == pytest.approx([0.7, 0.5, 0.6, 0.5], abs=1e-5)


def test_the_papers_learning_rates():
    settings = load_profile("paper").training
    assert learning_rates(749, settings) == pytest.approx((1e-4, 0.5e-5))
    assert learning_rates(1500, settings) == pytest.approx((1e-4, 1e-5))
    assert learning_rates(75_750, settings) == pytest.approx((1e-5, 0.5e-5))
    assert learning_rates(119_000, settings)[0] == pytest.approx(1e-7)


def test_muon_keeps_the_singular_vectors_and_evens_out_the_values():
    matrix = (
        torch.randn(8, 24, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9)[:, None]
    )
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_its_basis = left.T @ orthogonalise(matrix[None])[0] @ right.T
    torch.testing.assert_close(in_its_basis, in_its_basis.diag().diag(), atol=1e-4, rtol=0)
    assert ((in_its_basis.diag() - 1).abs() < 0.35).all()


def test_merging_averages_the_boxes_of_one_object_and_always_gives_the_best():
    boxes = torch.tensor([[[[0.2, 0.5, 0.4, 1], [0.3, 0.5, 0.4, 1], [0.9, 0.5, 0.2, 1]]]])
    output = output_of([[0.04], [0.02], [0.02]], [0.96, 0.98, 0.98], boxes)
    mask = torch.tensor([0])
    assert select_boxes(output, 0, mask, "suppressed") == []
    (box,) = select_boxes(output, 0, mask, "merged")  # squared scores weigh them 4 to 1
    assert box == pytest.approx((0.02, 0, 0.42, 1), abs=1e-5)


def test_the_attention_loss_worked_by_hand():
    features = torch.cat([patch_boxes(1, 4), torch.zeros(1, 4)])[None]  # the last is padding
    gold = torch.tensor([[0.1875, 0.5, 0.375, 0.5]])  # a whole feature's width, and half the next's
    targets = area_fractions(gold[None], features)[0]
    right, even = (torch.tensor([p]).log() for p in ([2 / 3, 1 / 3, 0, 0, 0], [0.25] * 4 + [0]))
    assert attention_loss(right, targets) == pytest.approx(0, abs=1e-6)
    expected = 2 / 3 * math.log(8 / 3) + 1 / 3 * math.log(4 / 3)
    assert attention_loss(even, targets) == pytest.approx(expected)
