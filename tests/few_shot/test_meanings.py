"""A taught word as input: in a phrase, as context, and in a saved model."""

from pathlib import Path

import pytest
import torch
from PIL import Image, ImageOps

from octobert import load_model, save_model
from octobert.core.storage import ROOT
from octobert.few_shot.meanings import BACKGROUND, fit_detector, pool_referent
from octobert.learn import learn
from octobert.model.additions.taught_words import meanings_of
from octobert.model.files import read_tensors
from octobert.predict import encode, ground, predict

CUP, CAT = (ROOT / "params" / "photographs" / name for name in ("coffee.jpg", "chelsea.jpg"))
EXAMPLES = [(CUP, "A blicket stands on a saucer."), (CUP, "A man drinks from a blicket.")]
OLD_FILE = Path(__file__).parents[1] / "release_0_2" / "taught.safetensors"


@pytest.fixture(scope="module")
def shipped():
    return load_model()


@pytest.fixture(scope="module")
def taught(shipped):
    return learn(shipped, "blicket", EXAMPLES)


def find(model, image, phrase):
    return predict(model, image, phrase, phrase=phrase)


def test_the_word_is_found_on_either_side_and_scores_less_where_it_is_absent(taught):
    cup, cat = (ImageOps.fit(Image.open(file), (200, 200)) for file in (CUP, CAT))
    blank = Image.new("RGB", (200, 200), "skyblue")
    absent = [score for image in (cat, blank) for score in find(taught, image, "a blicket").scores]
    for cup_at in (0, 200):
        pair = Image.new("RGB", (400, 200))
        pair.paste(ImageOps.mirror(cup), (cup_at, 0))
        pair.paste(cat, (200 - cup_at, 0))
        left, _, right, _ = find(taught, pair, "a blicket").boxes[0]
        assert cup_at < (left + right) / 2 < cup_at + 200
        assert find(taught, pair, "a blicket").scores[0] > max(absent, default=0)


def test_captions_without_the_word_get_exactly_the_same_boxes(shipped, taught):
    caption, phrases = "A spoon lies beside a cup of blickets.", ["A spoon", "a cup"]
    assert ground(taught, CUP, caption, phrases) == ground(shipped, CUP, caption, phrases)
    before, after = (predict(own, CUP, "A <mask> on a table.") for own in (shipped, taught))
    assert (after.boxes, after.scores) == (before.boxes, before.scores)


def test_the_word_is_read_exactly_as_a_token_with_its_embedding(shipped, taught):
    renamed, (meaning,) = taught.clone(share_trained=True), meanings_of(taught)
    table = shipped.text_encoder.roberta.get_input_embeddings().weight
    meanings_of(renamed)[0].embedding = table[2335]  # " dog"
    ours, real = "A Blicket and a blicket chase a <mask>.", "A dog and a dog chase a <mask>."
    (read,), (expected,) = encode(renamed, [CAT], [ours]), encode(shipped, [CAT], [real])
    assert read.tokens == [token.replace("dog", meaning.word) for token in expected.tokens]
    assert torch.allclose(read.token_states, expected.token_states, atol=1e-4)
    answer, real_answer = predict(renamed, CAT, ours), predict(shipped, CAT, real)
    assert answer.scores == pytest.approx(real_answer.scores, abs=1e-4)


def test_later_words_and_saving_leave_a_meaning_as_it_is(shipped, taught, tmp_path):
    more = learn(taught, "Big Blicket", [(CAT, "A Big Blicket sleeps beside a blicket.")])
    more = learn(more, "dog", [(CAT, "A dog sleeps.")])
    save_model(more, path := tmp_path / "model.safetensors")
    loaded = load_model(path)
    assert [meaning.word for meaning in meanings_of(loaded)] == ["Big Blicket", "blicket"]
    assert find(loaded, CUP, "a blicket") == find(taught, CUP, "a blicket")
    assert find(loaded, CAT, "a big blicket") == find(more, CAT, "a big blicket")
    (read,) = encode(loaded, [CAT], ["A big blicket and a blicket."])
    assert read.tokens[2:-2] == ["Big Blicket", "and", "a", "blicket"]


def test_teaching_again_adds_to_the_examples(shipped, taught):
    (in_turn,) = meanings_of(
        learn(learn(shipped, "blicket", EXAMPLES[1:]), "blicket", EXAMPLES[:1])
    )
    (at_once,) = meanings_of(taught)
    torch.testing.assert_close(in_turn.state_dict(), at_once.state_dict())


def test_an_older_model_with_another_backbone_learns_an_input_embedding():
    old = load_model(OLD_FILE)
    assert old.word_head.word_rows and not meanings_of(old)
    new = learn(old, "zorpaxen", [(CUP, "A red zorpaxen.")])
    (meaning,) = meanings_of(new)
    assert meaning.word == "zorpaxen" and not meaning.has_detector
    assert encode(new, [CUP], ["A zorpaxen."])[0].tokens[2] == "zorpaxen"


def test_the_stored_statistics_standardise_the_shipped_backbones_detectors(shipped):
    """If this fails for a new shipped model, run taught_words_check.py --write-background."""
    background, _ = read_tensors(BACKGROUND)
    mean, covariance = background["mean"].float(), background["covariance"].float()
    referent = torch.ones(shipped.image_encoder.backbone.channels)
    weight, bias = fit_detector(referent, shipped.settings.backbone)
    assert weight @ referent + bias > 0
    weight, of_earlier_layer = weight[: len(mean)], weight[len(mean) :]
    assert not of_earlier_layer.any()
    assert float(weight @ covariance @ weight) == pytest.approx(1, abs=1e-3)
    assert float(weight @ mean + bias) == pytest.approx(0, abs=1e-4)


def test_pooling_follows_the_box_and_takes_the_whole_image_without_one():
    column = torch.arange(10.0).expand(6, 10)[..., None]
    assert float(pool_referent(column, [(0.6, 0, 0.9, 0.5)])) == pytest.approx(7, abs=0.05)
    assert float(pool_referent(column, [])) == pytest.approx(4.5)
