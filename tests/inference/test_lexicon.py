"""The distribution over whole words."""

import math

import pytest

from octobert import load_model
from octobert.core.storage import ROOT
from octobert.data.records import Caption, Cloze
from octobert.inputs import picture_of
from octobert.learn import learn
from octobert.metrics.evaluation import evaluate
from octobert.predict import predict

CAMERA = ROOT / "params" / "photographs" / "camera.jpg"
CAPTION = "A <mask> looks through a camera ."
ANY_BOX = ((0, 0, 1, 1),)


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def everything(model):
    return predict(model, CAMERA, CAPTION, top=10**6).words


def test_probabilities_sum_to_one_over_distinct_whole_words(model, everything):
    words, probs = zip(*everything, strict=True)
    assert sum(probs) == pytest.approx(1)
    assert {*words} <= model.words and len({word.lower() for word in words}) == len(words)
    assert not {",", ".", "'s", "n't"} & {*words}


def test_odds_are_those_of_the_products_of_the_benchmark_s_token_probabilities(model, everything):
    tokens = {"woman": 1, "cameraman": 2, "skateboarder": 3}
    cloze = Cloze(Caption(picture_of(CAMERA), CAPTION, ()), 2, 8, ANY_BOX)
    means = [own.log_prob for own in evaluate(model, [cloze.filled(word) for word in tokens])]
    asked = predict(model, CAMERA, CAPTION, words=[*tokens]).asked
    offsets = [own.log_prob - own.tokens * mean for own, mean in zip(asked, means, strict=True)]
    assert [own.tokens for own in asked] == [*tokens.values()]
    assert offsets == pytest.approx([offsets[0]] * 3, abs=0.02)  # rare spellings add a little
    for own in asked:
        assert everything[own.rank - 1] == (own.word, own.prob)
        assert own.log_prob == math.log(own.prob)


@pytest.mark.parametrize("caption", [CAPTION, "<mask> looks through a camera"])
def test_all_spellings_get_one_score_whatever_else_is_asked(model, caption):
    spellings = ["Man", "ＭＡＮ", "man.", " “man”, "]
    *men, cat, coffee = predict(model, CAMERA, caption, words=[*spellings, "Cat", "coffee"]).asked
    assert men == predict(model, CAMERA, caption, words=["man"]).asked * 4
    assert men[0].rank == 1 and men[0].prob > 100 * max(cat.prob, coffee.prob)


def test_a_word_outside_the_distribution_has_no_score_and_a_reason(model):
    reasons = {
        "zeugma": "never trained on",
        "ice cream": "several words",
        "?": "punctuation",
        "coke-a-cola": "the limit is 4",
    }
    asked = predict(model, None, CAPTION, words=[*reasons]).asked
    for own, reason in zip(asked, reasons.values(), strict=True):
        assert own.prob is own.rank is own.log_prob is None and reason in own.note


def test_tokens_restricts_the_distribution_to_one_length(model, everything):
    answer = predict(model, CAMERA, CAPTION, words=["cameraman", "hiker", "dog"], tokens=2)
    cameraman, hiker, dog = answer.asked
    odds = dict(everything)["cameraman"] / dict(everything)["hiker"]
    assert cameraman.rank == 1 and cameraman.prob / hiker.prob == pytest.approx(odds, rel=0.05)
    assert dog.prob is None and "`tokens` is 2" in dog.note


def test_a_taught_word_joins_the_distribution_of_the_new_model_alone(model):
    taught = learn(model, "Mister Blicket", [(CAMERA, "Mister Blicket looks through a camera")])
    after = predict(
        taught, CAMERA, "<mask> looks through a camera.", 10**6, words="mister blicket!"
    )
    assert sum(prob for _, prob in after.words) == pytest.approx(1)
    assert after.asked[0].rank <= 3 and after.asked[0].word == "Mister Blicket"
    assert predict(model, None, CAPTION, words="mister blicket").asked[0].prob is None
