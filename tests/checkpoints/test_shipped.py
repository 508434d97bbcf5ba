"""The shipped model, on real photographs that it never trained on."""

import numpy as np
import pytest
from PIL import Image

from octobert import load_model
from octobert.core.storage import ROOT
from octobert.inputs import picture_of
from octobert.learn import learn
from octobert.metrics import iou_all
from octobert.predict import predict

CAMERA = ROOT / "params" / "photographs" / "camera.jpg"


@pytest.fixture(scope="module")
def model():
    return load_model()


def uses(flickr, word, split, count):
    """Captions of different photographs, each with the word's one phrase."""
    found = {
        caption.picture: (caption, phrase)
        for caption in flickr.captions
        if caption.picture.split == split and caption.picture.path and caption.text.count(word) == 1
        for phrase in caption.phrases
        if caption.text[: phrase.end].endswith(f" {word}")
    }
    return list(found.values())[:count]


def ask(model, word, caption):
    return predict(model, caption.picture.path, caption.text.replace(word, "<mask>"))


def test_it_names_and_locates_common_things(flickr, model):
    named, overlaps = [], []
    for word in ("dog", "shirt", "woman", "bike"):
        for caption, phrase in uses(flickr, word, "test", 5):
            answer, own = ask(model, word, caption), picture_of(caption.picture.path)
            named.append(word in dict(answer.words))
            overlaps.append(iou_all([own.to_pixels(box) for box in phrase.boxes], answer.boxes))
    assert np.mean(named) >= 0.8 and np.mean(overlaps) > 0.45


def test_an_invented_synonym_turns_up_where_it_belongs(flickr, model):
    shots = uses(flickr, "bike", "val", 8)
    lesson = [(c.picture.path, c.text.replace("bike", "blicket")) for c, _ in shots]
    taught = learn(model, "blicket", lesson)

    def scores(words, count):
        asked = [(w, caption) for w in words for caption, _ in uses(flickr, w, "test", count)]
        gaps = [(c.picture.path, c.text.replace(word, "<mask>")) for word, c in asked]
        return [predict(taught, *gap, words=["blicket"]).asked[0] for gap in gaps]

    assert np.mean([word.rank <= 5 for word in scores(["bike"], 10)]) >= 0.5
    # Where the model is sure of another word, even a runner-up has next to no probability.
    assert max(word.prob for word in scores(["dog", "shirt", "woman", "water", "red"], 3)) < 0.02


@pytest.mark.parametrize("caption", ["{}", "A man stands on the grass with {}."])
def test_it_says_that_an_absent_thing_is_not_there(model, caption):
    def found(phrase):
        return bool(predict(model, CAMERA, caption.format(phrase), phrase=phrase).boxes)

    assert found("a camera") and not found("a dog")


@pytest.mark.parametrize("colour", ["white", "teal"])
def test_a_blank_picture_has_no_thing_but_a_gap_still_gets_a_box(model, colour):
    blank = Image.new("RGB", (320, 240), colour)
    assert not any(predict(model, blank, thing, phrase=thing).boxes for thing in ("a man", "snow"))
    assert predict(model, blank, "A <mask> runs.").boxes
