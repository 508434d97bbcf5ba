"""Training with no picture and on absent things, in models with proposals or a fine grid."""

import math
from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from conftest import fresh_model
from PIL import Image

from octobert import Lesson, first_pairs, teach
from octobert import predict as predicting
from octobert.data import Caption, Phrase, Picture
from octobert.inputs.absence import bare_caption, bare_examples
from octobert.inputs.presence_questions import ABSENT, PRESENT, UNKNOWN, PresenceQuestions
from octobert.model import count_targets
from octobert.model.additions.presence import Presence, presence_loss
from octobert.training import BatchLoader, ProcessGroup, Trainer

SHIPPED = {"model": {"proposal_layers": 1, "absence": True, "box_rule": "voted"}}
FINE_GRID = {"model": {"fine_grid": True, "absence": True, "box_rule": "merged"}}


def test_a_bare_phrase_keeps_its_picture_and_all_its_boxes(smoke):
    picture, boxes = Picture("1", None, 9, 9, "train"), ((0, 0, 0.5, 1), (0.5, 0, 1, 1))
    phrases = Phrase(0, 4, boxes), Phrase(11, 17, ((0, 0, 1, 1),))
    tokeniser = smoke.dataset.tokeniser
    examples = tokeniser.examples([Caption(picture, "Dogs chase a ball .", phrases)] * 40)
    bare = bare_examples(examples, tokeniser)
    found = {(tokeniser.tokenizer.decode(e.ids[1:-1]), len(e.boxes), e.picture) for e in bare}
    assert found == {("The dogs .", 2, picture), ("A ball .", 1, picture)}


def test_the_presence_loss_worked_by_hand():
    # Four images of two patches. The phrase fits the first, whose second patch is padding.
    patches = torch.tensor([[2.0, 9.0], [-1.0, -1.0], [0.0, 0.0], [5.0, 5.0]])[..., None]
    is_real = torch.tensor([[1, 0], [1, 1], [1, 1], [1, 1]]).bool()
    presence = Presence(torch.tensor([[[1.0, 0.5]]]), patches, is_real)
    phrases = SimpleNamespace(box_tokens=torch.tensor([[[True]]]))
    answers = torch.tensor([[PRESENT, ABSENT, ABSENT, UNKNOWN]])
    logits = presence.logits(phrases.box_tokens)[0, 0]
    assert logits.tolist() == pytest.approx([2.5, -0.5, 0.5, 5.5])
    false_alarms = math.log(1 + math.exp(-0.5)) + math.log(1 + math.exp(0.5))
    loss = presence_loss(presence, SimpleNamespace(phrases=phrases, phrase_answers=answers))
    assert loss == pytest.approx(math.log(1 + math.exp(-2.5)) + false_alarms / 2)


def test_an_image_shows_what_its_captions_imply_and_lacks_only_the_implausible(smoke):
    texts = ["A lady", "A man", "A person", "A puppy", "A dog", "A red shirt", "A blue shirt"]
    pictures = [Picture(text, None, 9, 9, "train") for text in texts]
    captions = [bare_caption(picture, picture.id, [(0, 0, 1, 1)]) for picture in pictures]
    captions.append(Caption(pictures[1], "He wears red .", ()))
    tokeniser = smoke.dataset.tokeniser
    questions = PresenceQuestions(tokeniser.examples(captions), tokeniser)
    batch, answers = questions.about([*pictures, None])
    asked = [tokeniser.tokenizer.decode(ids, skip_special_tokens=True) for ids in batch.ids]
    table = pd.DataFrame(answers.numpy(), [text.rstrip(" .") for text in asked], [*texts, "blank"])

    assert table.loc["A person", ["A lady", "A man", "A person"]].eq(PRESENT).all()
    assert table.loc["A dog", "A puppy"] == PRESENT
    assert table.loc["A person", "A dog"] == table.loc["A man", "A lady"] == ABSENT
    assert table.loc["A red shirt", "A man"] == UNKNOWN
    assert table.loc["A blue shirt", "A man"] == table.loc["A red shirt", "A blue shirt"] == ABSENT
    assert table["blank"].eq(ABSENT).all()
    # No caption has "animal" or "woman", so they could be held-out words.
    assert set(table.index) == {*texts, "A shirt"}
    assert questions.about([None]) is None


def test_an_epoch_has_every_caption_some_bare_phrases_and_some_with_no_picture(new_study):
    study = new_study(SHIPPED | {"training": {"no_picture": 0.25, "batch_size": 10}})
    loader = BatchLoader(study.dataset.examples[:200], study.profile, study.features)
    steps = range(loader.epoch_steps)
    read = Counter(min(index, 200) for step in steps for index, _ in loader.plan(step))
    assert read == {**dict.fromkeys(range(200), 1), 200: 40}
    unseeing = [
        count
        for (batch,) in map(loader.__getitem__, steps)
        for image, count in zip(batch.image_of, batch.box_counts, strict=True)
        if not batch.images[image].any()
    ]
    assert 25 < len(unseeing) < 70 and not any(unseeing)


@pytest.mark.parametrize(("additions", "loss"), [(SHIPPED, "proposals"), (FINE_GRID, "cover")])
def test_a_mixed_batch_trains_every_weight_and_padding_changes_no_box(new_study, additions, loss):
    study = new_study(additions | {"training.no_picture": 0.4})
    model = fresh_model(study)
    (batch,) = batches = BatchLoader(study.dataset.examples, study.profile, study.features)[0]
    trainer = Trainer(model, study.profile, ProcessGroup(study.profile.runtime))
    trainer.update(0, batches, count_targets(batches))  # the box head starts at zero
    trainer.dtype = torch.bfloat16  # as on a GPU
    losses = trainer.accumulate(batches, count_targets(batches), study.profile.training)
    assert losses[loss] > 0 and losses["presence"] > 0
    assert all(p.grad.isfinite().all() and p.grad.any() for p in trainer.trainable if p.ndim > 1)

    row = next(n for n, image in enumerate(batch.image_of) if not batch.images[image].any())
    alone = batch._replace(images=[batch.images[batch.image_of[row]]], image_of=batch.image_of * 0)
    torch.testing.assert_close(model.eval()(batch).boxes[:, row], model(alone).boxes[:, row])


@pytest.mark.parametrize(("least", "found"), [(0, True), (1, False)])
def test_a_phrase_may_be_absent_but_a_masked_word_never_is(new_study, least, found):
    model = fresh_model(new_study(SHIPPED | {"model.min_presence": least}))
    image = Image.new("RGB", (9, 9))
    assert bool(predicting.predict(model, image, "Near a dog.", phrase="a dog").boxes) == found
    assert predicting.predict(model, image, "Near a <mask>.").boxes


def test_such_a_model_takes_a_lesson_with_no_boxes(new_study):
    study = new_study(SHIPPED)
    model, pairs = fresh_model(study), first_pairs(study.gova.shots, study.gova.unseen, 1)
    taught = teach(model, Lesson(pairs, 2, 1e-3, 0.5), study.profile, study.features)
    assert all(p.isfinite().all() for p in taught.parameters())
    assert not torch.equal(taught.word_head.output.bias, model.word_head.output.bias)
