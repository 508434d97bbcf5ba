"""Dense box proposals: sharing an image, choosing the queries, the loss, and the vote."""

import math
from types import SimpleNamespace

import pytest
import torch
from conftest import fresh_model
from torchvision.ops import box_convert, nms

from octobert import InputError, load_profile
from octobert.metrics.evaluation import cloze_batch, run_model
from octobert.model import Output, select_boxes
from octobert.model.additions.packing import Packing
from octobert.model.additions.proposal_decoder import SAME_OBJECT, choose_proposals
from octobert.model.additions.proposals import ScoredProposals, proposal_loss
from octobert.model.additions.voting import vote

LEFT, RIGHT, BOTH = (0.0, 0.25, 0.25, 0.75), (0.75, 0.25, 1.0, 0.75), (0.0, 0.25, 1.0, 0.75)


def test_packing_keeps_every_token_and_lets_it_see_only_its_own_caption():
    lengths, image_of = torch.tensor([2, 4, 1, 3]), torch.tensor([2, 0, 2, 2])  # image 1 has none
    is_real = torch.arange(4) < lengths[:, None]
    packing, tokens = Packing(is_real, image_of, images=3), torch.arange(16).view(4, 4)
    packed = packing.pack(tokens)
    assert packed[2].tolist() == [0, 1, 8, 12, 13, 14] and packed[0, :4].tolist() == [4, 5, 6, 7]
    assert torch.equal(packing.unpack(packed)[is_real], tokens[is_real])
    own_caption = torch.block_diag(*(torch.ones(n, n) for n in (2, 1, 3))).bool()
    assert torch.equal(packing.bias[2, 0] == 0, own_caption)
    assert packing.bias[0, 0, :4, 4:].isinf().all()


def test_an_answer_does_not_depend_on_the_rest_of_the_batch(new_study):
    study = new_study({"model.proposal_layers": 1})
    model, tests = fresh_model(study), study.gova.seen_tests[:5]
    items, shown = study.dataset.tokeniser.clozes(tests), [tests[n % 2].picture for n in range(5)]
    features = study.dataset.features(model.settings, shown)
    together = run_model(model, cloze_batch(model, items, shown, features))
    for row, (item, picture) in enumerate(zip(items, shown, strict=True)):
        alone = run_model(model, cloze_batch(model, [item], [picture], features))
        torch.testing.assert_close(together.boxes[:, row], alone.boxes[:, 0], atol=1e-4, rtol=0)
        scores = together.proposals.all_objects[row, : len(item.ids)]
        torch.testing.assert_close(scores, alone.proposals.all_objects[0], atol=1e-4, rtol=0)


def test_the_queries_are_those_of_torchvision_s_suppression():
    random = torch.Generator().manual_seed(0)
    corners = torch.rand(6, 200, 4, generator=random) / 2 + torch.tensor([0, 0, 0.5, 0.5])
    scores = torch.randn(6, 200, generator=random)
    chosen, _ = choose_proposals(scores, corners, count=5)
    for row in range(6):
        assert torch.equal(chosen[row], nms(corners[row], scores[row], SAME_OBJECT)[:5])


def test_the_loss_wants_each_object_before_the_decoder_and_their_union_after_it():
    batch = SimpleNamespace(  # two tokens, of which the first names two objects
        ids=torch.zeros(1, 2),
        attention_mask=torch.ones(1, 2, dtype=torch.bool),
        boxes=box_convert(torch.tensor([[LEFT, RIGHT]]), "xyxy", "cxcywh"),
        box_tokens=torch.tensor([[[True, False], [True, False]]]),
    )
    one_object = torch.tensor([[[0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.1, 0.7]]])
    all_objects = torch.tensor([[[0.1, 0.1, 0.6, 0.2], [0.25, 0.25, 0.25, 0.25]]])
    corners = torch.tensor([[LEFT, RIGHT, BOTH]])
    scored = ScoredProposals(corners, one_object.log(), all_objects.log())
    weights = load_profile("paper").training.weights
    expected = -(math.log(0.5) + math.log(0.3)) / 2 - math.log(0.6) - 0.1 * math.log(0.7)
    # The other proposals have an IoU of at most 1/4, so they get under 1% of each target.
    assert float(proposal_loss(scored, batch, weights)) == pytest.approx(expected, abs=0.08)
    no_losses = weights.model_copy(update={"l1": 0, "giou": 0, "position": 0})
    assert proposal_loss(scored, batch, no_losses) == 0


def test_several_near_duplicates_outvote_the_most_probable_proposal():
    corners = torch.tensor([RIGHT, LEFT, (0.0, 0.25, 0.35, 0.75)])
    box, score = vote(corners, torch.tensor([0.4, 0.3, 0.3]))
    torch.testing.assert_close(box, torch.tensor([[0.0, 0.25, 0.3, 0.75]]))
    assert float(score) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("queries", "expected"),
    [
        ([LEFT, RIGHT], [LEFT, RIGHT]),
        ([LEFT, (0.25, 0.25, 0.5, 0.75)], [BOTH]),  # they leave half of the voted box empty
        ([LEFT, LEFT], [BOTH]),
    ],
)
def test_the_voted_box_is_split_only_into_objects_that_fill_it(queries, expected):
    log_probs = torch.tensor([[[0.99, 0.01]]]).log()
    output = Output(
        word_logits=None,
        boxes=box_convert(torch.tensor([[queries]]), "xyxy", "cxcywh"),
        token_log_probs=torch.tensor([[[[0.9], [0.8]]]]).log(),
        no_object_log_probs=torch.tensor([[[0.1, 0.2]]]).log(),
        cosines=None,
        proposals=ScoredProposals(torch.tensor([[BOTH]]), log_probs, log_probs),
    )
    assert select_boxes(output, 0, torch.tensor([0]), "voted") == expected
    with pytest.raises(InputError, match="has none"):
        select_boxes(output._replace(proposals=None), 0, torch.tensor([0]), "voted")
