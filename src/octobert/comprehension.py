"""Teach a model nouns under invented names, and ask it to find them in new images."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from octobert.data.readers.trials import Question
from octobert.data.records import Caption, Cloze, Picture
from octobert.data.words import words_in
from octobert.few_shot.lessons import first_shots
from octobert.few_shot.meanings import with_meanings
from octobert.few_shot.rows import with_words
from octobert.inference.answers import Answer
from octobert.inference.predictor import Predictor
from octobert.inputs.feature_cache import FeatureCache
from octobert.learn import encode_use
from octobert.metrics.scores import HIT_IOU, iou_all
from octobert.model.base import Model
from octobert.pipeline.study import Study

ONSETS, RHYMES = ["bl", "d", "f", "gl", "w", "z"], ["icket", "axen", "ugget", "orp"]
NAMES = [onset + rhyme for onset, rhyme in product(ONSETS, RHYMES)]
TRIALS_PER_WORD, MOST_SHOTS = 16, 8
Shots = Mapping[str, Sequence[Cloze]]  # each noun's examples


class ChoiceTrial(NamedTuple):
    """A test example, with three images that lack its noun and two nouns that its image lacks."""

    number: int  # the example's place in its split
    test: Cloze
    other_pictures: list[Picture]
    other_nouns: list[str]


class CachedPredictor(Predictor):
    """The predictor behind `ground`, with image features from the cache."""

    def __init__(self, model: Model, cache: FeatureCache) -> None:
        super().__init__(model)
        self.cache = cache

    def features(self, picture: Picture) -> Tensor:
        return self.cache[picture].float()

    def find(self, picture: Picture, name: str) -> Answer:
        return self.answer(Question(picture.path, f"a {name}", f"a {name}"), picture)


class ComprehensionTest:
    """The held-out nouns of a study, their invented `names`, their `shots` and the `trials`.

    Args:
        study: A study with data.
        model: A model that `learn` can teach.
        tuning: Whether to use the tuning words in place of the unseen ones.
    """

    def __init__(self, study: Study, model: Model, tuning: bool = False) -> None:
        gova = study.gova
        shots, tests = (
            (gova.tuning_shots, gova.tuning_tests) if tuning else (gova.shots, gova.unseen_tests)
        )
        self.names = dict(zip(_nouns(tests), NAMES, strict=False))
        self.shots = {noun: first_shots(shots, noun, MOST_SHOTS) for noun in self.names}
        self.trials = _draw_trials(tests, list(self.names), study.captions)
        pictures = [shot.picture for own in self.shots.values() for shot in own]
        pictures += [
            p for trial in self.trials for p in (trial.test.picture, *trial.other_pictures)
        ]
        cache = study.dataset.features(model.settings, pictures)
        assert cache is not None
        self.model, self.cache = model, cache
        self._encoded: dict[Cloze, tuple[Tensor, Tensor]] = {}

    def mismatched_shots(self) -> Shots:
        """Pair each noun's captions with photographs of the other nouns, one from each in turn."""
        nouns, swapped = list(self.shots), defaultdict(list)
        for place, noun in enumerate(nouns):
            others = nouns[place + 1 :] + nouns[:place]
            for number, shot in enumerate(self.shots[noun]):
                picture = self.shots[others[number % len(others)]][number].picture
                caption = Caption(picture, shot.caption.text, ())
                swapped[noun].append(Cloze(caption, shot.start, shot.end, ()))
        return swapped

    def teach(self, shots: Shots, count: int) -> Model:
        """Teach each noun's name from its first `count` shots, as `learn` would."""
        if count == 0:
            return self.model
        predictor, states, referents = CachedPredictor(self.model, self.cache), {}, {}
        for noun, own in shots.items():
            for shot in own[:count]:
                if shot not in self._encoded:
                    self._encoded[shot] = encode_use(predictor, shot, self.cache)
            parts = zip(*(self._encoded[shot] for shot in own[:count]), strict=True)
            states[self.names[noun]], referents[self.names[noun]] = map(torch.stack, parts)
        return with_meanings(with_words(self.model, states), referents)

    def ask(self, model: Model) -> pd.DataFrame:
        """Ask for "a NAME" in every trial, and return a row of scores for each."""
        predictor, rows = CachedPredictor(model, self.cache), []
        for number, test, other_pictures, other_nouns in self.trials:
            right = predictor.find(test.picture, self.names[test.word])
            rivals = [predictor.find(test.picture, self.names[noun]) for noun in other_nouns]
            elsewhere = [predictor.find(other, self.names[test.word]) for other in other_pictures]
            gold = [test.picture.to_pixels(box) for box in test.boxes]
            rows.append(
                {
                    "test": number,
                    "image_of_4": forced_choice(right, elsewhere),
                    "box": float(iou_all(gold, right.boxes) > HIT_IOU),
                    "word_of_3": forced_choice(right, rivals),
                    "present_boxed": float(bool(right.boxes)),
                    "absent_boxed": fmean(bool(answer.boxes) for answer in elsewhere),
                }
            )
        return pd.DataFrame(rows)


def forced_choice(right: Answer, wrong: Sequence[Answer]) -> float:
    """Score a choice by the answers' best boxes. No box scores 0, and a tie is a guess."""
    scores = [max(answer.scores, default=0) for answer in (right, *wrong)]
    return (scores[0] == max(scores)) / scores.count(max(scores))


def _nouns(tests: Sequence[Cloze]) -> list[str]:
    """List the tests' words that are mostly tagged as nouns."""
    is_noun = defaultdict(list)
    for test in tests:
        is_noun[test.word].append(not test.is_modifier)
    return [word for word, own in is_noun.items() if fmean(own) > 0.5]


def _draw_trials(
    tests: Sequence[Cloze], nouns: Sequence[str], captions: Sequence[Caption]
) -> list[ChoiceTrial]:
    """Draw the trials. An image lacks a noun if none of its captions has the word."""
    said: dict[Picture, set[str]] = {test.picture: set() for test in tests}
    for caption in (caption for caption in captions if caption.picture in said):
        said[caption.picture] |= {word.removesuffix("s") for word in words_in(caption.text)}
    rng, trials = random.Random(0), []
    for noun in nouns:
        without = [picture for picture, words in said.items() if noun not in words]
        numbers = [number for number, test in enumerate(tests) if test.word == noun]
        for number in numbers[:TRIALS_PER_WORD]:
            others = [other for other in nouns if other not in said[tests[number].picture]]
            drawn = rng.sample(without, 3), rng.sample(others, 2)
            trials.append(ChoiceTrial(number, tests[number], *drawn))
    return trials
