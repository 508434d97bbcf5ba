from collections import Counter

import numpy as np
import pytest
import torch
from conftest import PAPER_WIRING
from PIL import Image

from octobert import InputError, load_profile
from octobert.data import Caption, Cloze, Phrase, Picture
from octobert.inputs import FeatureCache
from octobert.inputs.pixels import boxes_in_crop, random_view, read_pixels, whole_view
from octobert.training import BatchLoader, mask_tokens
from octobert.training.augmentation import augment_grid

PICTURE = Picture("1", None, 500, 375, "train")
PAPER = load_profile("paper")
BOX, TWIN, OTHER = (0, 0, 0.5, 0.5), (0, 0, 0.5, 0.51), (0.5, 0.5, 1, 1)


def test_near_identical_boxes_fuse_and_point_at_both_phrases(smoke):
    phrases = Phrase(0, 5, (BOX,)), Phrase(11, 19, (TWIN, OTHER))
    (example,) = smoke.dataset.tokeniser.examples(
        [Caption(PICTURE, "A cat sees two pets .", phrases)]
    )
    assert example.boxes.tolist() == [list(BOX), list(OTHER)]
    pointed = [smoke.dataset.tokeniser.decode(example.ids[tokens]) for tokens in example.box_tokens]
    assert pointed == [["A", "cat", "two", "pets"], ["two", "pets"]]


def test_a_word_of_two_tokens_gets_two_masks(smoke):
    test = Cloze(Caption(PICTURE, "A crosswalk .", ()), 2, 11, (BOX,))
    (item,) = smoke.dataset.tokeniser.clozes([test])
    assert smoke.dataset.tokeniser.decode(item.ids) == ["<s>", "A", "<mask>", "<mask>", ".", "</s>"]


def test_a_caption_past_the_limit_is_refused(smoke):
    with pytest.raises(InputError, match="limit is 255"):
        smoke.dataset.tokeniser.examples([Caption(PICTURE, "a" + " dog" * 253, ())])


def test_masking_follows_the_papers_rates(smoke):
    rng, tally = np.random.default_rng(0), Counter()
    for example in smoke.dataset.examples * 20:
        item = mask_tokens(example, PAPER.training, -1, np.array([-2]), rng)
        assert not item.is_masked[[0, -1]].any()
        assert (item.ids == example.ids)[~item.is_masked].all()
        tally.update(zip(example.box_tokens.any(0)[1:-1], item.is_masked[1:-1], strict=True))
        tally.update({-1: "mask", -2: "noise"}.get(i, "same") for i in item.ids[item.is_masked])
    for groundable, rate in ((True, 0.4), (False, 0.1)):
        hidden, shown = tally[groundable, True], tally[groundable, False]
        assert hidden / (hidden + shown) == pytest.approx(rate, abs=0.01)
    fates = np.array([tally["mask"], tally["noise"], tally["same"]])
    assert fates / fates.sum() == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_an_epoch_shows_no_caption_twice_and_the_next_is_in_another_order(either_study):
    stream = BatchLoader(either_study.dataset.examples, either_study.profile, either_study.features)
    steps = len(stream.examples) // stream.settings.batch_size
    first, second = (
        [index for step in range(start, start + steps) for index, _ in stream.plan(step)]
        for start in (0, steps)
    )
    assert len(set(first)) == len(first) == steps * stream.settings.batch_size
    assert first != second


def test_captions_of_one_image_share_one_view(new_study):
    study = new_study(PAPER_WIRING)
    (batch,) = BatchLoader(study.dataset.examples, study.profile, None)[0]
    assert len(batch.images) < 0.7 * len(batch.ids)


def test_a_crop_keeps_every_box_on_its_thing(tmp_path):
    image = Image.new("RGB", (200, 100))
    image.paste("white", (20, 50, 60, 90))
    image.save(tmp_path / "1.png")
    picture = Picture("1", tmp_path / "1.png", 500, 375, "train")  # a squashed copy
    boxes, rng = np.array([[0.1, 0.5, 0.3, 0.9]], np.float32), np.random.default_rng(0)
    views = [
        random_view(picture, boxes, PAPER.model.image, PAPER.training.augmentation, rng)
        for _ in range(12)
    ]
    assert len({view.crop for view in views}) > 3
    for view in views:
        assert min(view[:2]) in PAPER.training.augmentation.short_sides
        ys, xs = (read_pixels(picture, view)[..., 0] > 127).numpy().nonzero()
        found = np.array([xs.min(), ys.min(), xs.max(), ys.max()]) / ([view.width, view.height] * 2)
        assert boxes_in_crop(boxes, view.crop)[0] == pytest.approx(found, abs=0.01)


def test_tests_see_a_short_side_of_800_unless_the_long_side_would_pass_1333():
    assert whole_view(PICTURE, PAPER.model.image)[:2] == (800, 1067)
    assert whole_view(Picture("1", None, 500, 100, "test"), PAPER.model.image)[:2] == (267, 1333)


@pytest.mark.parametrize("cells", [(2, 1, 5, 4), (0, 0, 3, 8), (7, 3, 8, 4)])
def test_shifted_and_mirrored_features_stay_inside_their_box(cells):
    settings = PAPER.changed({"training.augmentation": {"mirror": 0.5, "shift": 1}}).training
    grid = torch.zeros(8, 8, 1)
    grid[cells[1] : cells[3], cells[0] : cells[2]] = 1
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        boxes = [np.zeros((0, 4), np.float32), np.array([cells], np.float32) / 8]
        moved, (none, (box,)) = augment_grid(grid, boxes, False, settings.augmentation, rng)
        ys, xs = moved[..., 0].numpy().nonzero()
        assert (box * 8).tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        assert len(none) == 0
        outcomes.add(tuple(box))
    assert len(outcomes) > 4


def test_a_caption_that_says_left_is_never_mirrored(smoke):
    (example,) = smoke.dataset.tokeniser.examples([Caption(PICTURE, "Left-hand cat", ())])
    always = PAPER.changed({"training.augmentation.mirror": 1}).training.augmentation
    grid, rng = torch.rand(4, 4, 2), np.random.default_rng(0)
    assert augment_grid(grid, [example.boxes], example.mentions_left_or_right, always, rng)[
        0
    ].equal(grid)
    assert augment_grid(grid, [example.boxes], False, always, rng)[0].equal(grid.flip(1))


def test_features_are_computed_once_and_again_when_a_picture_changes(smoke, tmp_path):
    picture = Picture("1", tmp_path / "1.png", 64, 64, "train")
    computed = []
    for colour in ("red", "red", "blue"):
        Image.new("RGB", (64, 64), colour).save(picture.path)
        computed.append(FeatureCache(tmp_path, smoke.profile.model).fill([picture], smoke.device))
    assert computed == [1, 0, 1]
    picture.path.write_bytes(picture.path.read_bytes()[:60])
    with pytest.raises(InputError, match="1.png"):
        FeatureCache(tmp_path, smoke.profile.model).fill([picture], smoke.device)


def test_the_features_held_in_memory_do_not_grow_with_the_images(smoke, monkeypatch):
    pictures = list(dict.fromkeys(caption.picture for caption in smoke.captions))
    monkeypatch.setattr(FeatureCache, "HELD_BYTES", 10 * smoke.features[pictures[0]].nbytes)
    cache = FeatureCache(smoke.cache, smoke.profile.model)
    first, again = ([cache[picture] for picture in pictures] for _ in range(2))
    assert sum(a.data_ptr() == b.data_ptr() for a, b in zip(first, again, strict=True)) == 10
