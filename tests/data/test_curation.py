import re
from collections import Counter

import pytest

from octobert import InputError, load_profile
from octobert.data import Caption, Phrase, Picture, clozes_of, words_in
from octobert.data.gova import curate
from octobert.data.words import tag_captions
from octobert.training import BatchLoader

PICTURE = Picture("1", None, 10, 10, "train")


def images(items):
    return {item.picture.id for item in items}


def assert_nothing_leaks(gova, strict):
    unseen = re.compile(rf"(?i)\b({'|'.join(gova.unseen + gova.tuning)}){'(e?s)?' * strict}\b")
    assert not [caption.text for caption in gova.pretraining if unseen.search(caption.text)]
    tests = gova.seen_tests + gova.unseen_tests + gova.analysis
    assert not images(gova.shots) & images(tests)
    assert gova.tuning and not set(gova.tuning) & {test.word for test in tests}
    assert not images(gova.tuning_shots + gova.tuning_tests) & images(tests)
    assert not images(gova.tuning_shots) & images(gova.tuning_tests)
    assert not images(gova.validation) & images(gova.pretraining + gova.shots + tests)
    assert {item.picture.split for item in gova.pretraining + gova.validation} == {"train"}
    assert not images(gova.pretraining) & images(tests if strict else gova.seen_tests)
    for split in (gova.shots, gova.seen_tests, gova.unseen_tests, gova.validation, gova.analysis):
        assert len({(id(test.caption), test.start) for test in split}) == len(split) > 0


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_no_unseen_word_and_no_test_image_reaches_pretraining(smoke, strict, seed):
    settings = smoke.profile.changed({"gova": {"strict": strict, "seed": seed}}).gova
    gova = curate(smoke.captions, settings)
    assert_nothing_leaks(gova, strict)
    assert sum(gova.fates.values()) == sum(c.picture.split == "train" for c in smoke.captions)
    assert (sum(gova.leaks.values()) == 0) == strict


def test_no_unseen_word_reaches_the_model_even_as_masking_noise(smoke):
    words = [smoke.dataset.tokeniser.word_ids(word) for word in smoke.gova.unseen]
    unseen = {ids[0] for ids in words if len(ids) == 1}
    stream = BatchLoader(smoke.dataset.examples, smoke.profile, smoke.features)
    batches = [batch for step in range(60) for batch in stream[step]]
    shown = {token for b in batches for token in b.ids.flatten().tolist() + b.labels.tolist()}
    assert unseen and not unseen & shown
    assert unseen <= set(smoke.dataset.vocabulary.tolist())


def test_the_seed_decides_the_splits(smoke):
    assert curate(smoke.captions, smoke.profile.gova) == smoke.gova
    assert curate(smoke.captions, smoke.profile.changed({"gova.seed": 1}).gova) != smoke.gova


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"seen": ["dog", "dgo"]}, "dgo"),
        ({"seen": ["dogs"], "unseen": ["Dog"]}, "dogs would be held out"),
        ({"seen": ["dogs"], "tuning": ["dog"]}, "gova.tuning: dog is also"),
        ({"unseen.count": 500}, "gova.unseen: asks for 500"),
        ({"validation_images": 9999}, "gova.validation_images"),
    ],
)
def test_impossible_settings_are_named(new_study, change, complaint):
    with pytest.raises(InputError, match=complaint):
        new_study({"gova": change}).gova  # noqa: B018


def test_a_listed_word_that_runs_out_of_data_has_fewer_tests_and_none_is_repeated(new_study):
    gova = new_study({"gova": {"unseen": ["flag", "drawing"], "unseen_tests": 500}}).gova
    assert gova.unseen == ["drawing", "flag"]  # "drawing" is used, but never in a boxed phrase
    assert {test.word for test in gova.unseen_tests} == {"flag"}
    assert len(set(gova.unseen_tests)) == len(gova.unseen_tests) < 20


def test_only_nouns_and_adjectives_in_boxed_phrases_are_tested(tmp_path):
    pytest.importorskip("en_core_web_sm")
    text = "A tall middle-aged juggler drops two green pins on a lawn ."
    box = ((0, 0, 1, 1),)
    (caption,) = tag_captions(
        [Caption(PICTURE, text, (Phrase(0, 26, box), Phrase(33, 47, box)))], tmp_path
    )
    assert [test.word for test in clozes_of(caption)] == ["tall", "juggler", "green", "pins"]
    assert "aged" in words_in(text.upper())


def test_the_papers_hold_out_removes_3514_training_captions(flickr):
    unseen = set(load_profile("paper").gova.unseen)
    train = [caption for caption in flickr.captions if caption.picture.split == "train"]
    assert (sum(bool(words_in(c.text) & unseen) for c in train), len(train)) == (3514, 148_915)


def test_flickr_cpu_fills_every_split_and_leaks_nothing(flickr, tmp_path):
    pytest.importorskip("en_core_web_sm")
    captions = tag_captions([c for c in flickr.captions if c.picture.path], tmp_path)
    gova = curate(captions, load_profile("flickr-cpu").gova)
    assert_nothing_leaks(gova, strict=True)
    for split, words, each in (
        (gova.seen_tests, 60, 30),
        (gova.unseen_tests, 31, 30),
        (gova.shots, 31, 32),
    ):
        photographs = Counter(word for word, _ in {(t.word, t.picture.id) for t in split})
        assert list(photographs.values()) == [each] * words
    assert gova.fates["pre-training"] >= 0.85 * sum(gova.fates.values())
    assert len({test.word for test in gova.analysis}) > 120
