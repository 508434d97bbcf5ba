"""Measure how well a model finds the words that `learn` has taught it, under invented names.

    ./run python tests/taught_words_check.py DIR [--model M] [--words tuning] [--cache runs/cache]

docs/words.md explains the questions. `--write-background` first renews the statistics of the
model's backbone, from `gova-mini`'s validation photographs.
"""

import argparse
import random
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from octobert import load_model
from octobert.checkpoints.loading import SHIPPED
from octobert.data import enclosing, words_in
from octobert.data.benchmarks import load_benchmark
from octobert.data.readers.corpus import read_corpus
from octobert.data.readers.trials import Question
from octobert.data.records import Caption, Cloze, pairwise_iou
from octobert.few_shot import first_shots, with_words, word_states
from octobert.few_shot.meanings import BACKGROUND, with_meanings
from octobert.inference.predictor import Predictor
from octobert.inputs.feature_cache import FeatureCache
from octobert.learn import encode_use, learn
from octobert.model.files import write_tensors
from octobert.predict import ground

ADJECTIVES = {"bathing", "bright", "elderly", "golden", "huge", "lone", "shallow", "teenage"}
ADJECTIVES |= {"redheaded", "shaggy"}  # of the tuning words
NAMES = [
    *map("".join, product(["bl", "d", "f", "gl", "w", "z"], ["icket", "axen", "ugget", "orp"]))
]
QUESTIONS_PER_WORD, SHOTS = 16, (1, 2, 8)


class CachedPredictor(Predictor):
    """The predictor behind `ground`, with image features from the cache."""

    def __init__(self, model, cache):
        super().__init__(model)
        self.cache = cache

    def features(self, picture):
        return self.cache[picture].float()

    def find(self, picture, name):
        return self.answer(Question(picture.path, f"a {name}", f"a {name}"), picture)


def write_background(model, gova, cache):
    pictures = dict.fromkeys(test.picture for test in gova.validation)
    features = torch.cat([cache[picture].flatten(0, 1) for picture in pictures]).float()
    statistics = {"mean": features.mean(dim=0).half(), "covariance": features.T.cov().half()}
    write_tensors(BACKGROUND, statistics, {"backbone": model.settings.backbone.model_dump()})


def draw_questions(tests, names, captions):
    """Give each test example three images and two words that do not go with it.

    A word's object counts as absent from a photograph if none of its captions has the word.
    """
    said, rng, questions = defaultdict(set), random.Random(0), []
    pictures = dict.fromkeys(test.picture for test in tests)
    for caption in (caption for caption in captions if caption.picture in pictures):
        said[caption.picture] |= {word.removesuffix("s") for word in words_in(caption.text)}
    for word in names:
        without = [picture for picture in pictures if word not in said[picture]]
        for test in [test for test in tests if test.word == word][:QUESTIONS_PER_WORD]:
            others = [other for other in names if other not in said[test.picture]]
            questions.append((test, rng.sample(without, 3), rng.sample(others, 2)))
    return questions


def mismatched(shots):
    """Pair each word's captions with the photographs of as many different other words."""
    words, swapped = list(shots), {}
    for place, word in enumerate(words):
        others = words[place + 1 :] + words[:place]
        swapped[word] = []
        for number, shot in enumerate(shots[word]):
            picture = shots[others[number % len(others)]][number].picture
            caption = Caption(picture, shot.caption.text, ())
            swapped[word].append(Cloze(caption, shot.start, shot.end, ()))
    return swapped


def encode_shots(model, shots, names, cache):
    """Return each name's stacked states and referents."""
    predictor = CachedPredictor(model, cache)
    encoded = {}
    for word, name in names.items():
        states, referents = zip(
            *(encode_use(predictor, s, cache) for s in shots[word]), strict=True
        )
        encoded[name] = torch.stack(states), torch.stack(referents)
    return encoded


def teach(model, encoded, count):
    """Do what one call of `learn` for each word does. `check_public_path` confirms that."""
    taught = with_words(model, {name: own[0][:count] for name, own in encoded.items()})
    return with_meanings(taught, {name: own[1][:count] for name, own in encoded.items()})


def chosen(right, wrong):
    """Score a forced choice between answers. No box scores 0, and a tie is a guess."""
    scores = np.array([max(answer.scores, default=0) for answer in (right, *wrong)])
    return (scores[0] == scores.max()) / (scores == scores.max()).sum()


def answer_questions(predictor, questions, names):
    rows = []
    for test, pictures, words in questions:
        right = predictor.find(test.picture, names[test.word])
        elsewhere = [predictor.find(picture, names[test.word]) for picture in pictures]
        rivals = [predictor.find(test.picture, names[word]) for word in words]
        gold = test.picture.to_pixels(enclosing(test.boxes))
        rows.append(
            {
                "word": test.word,
                "image of 4": chosen(right, elsewhere),
                "box": bool(right.boxes) and pairwise_iou(right.boxes, [gold])[0, 0] > 0.5,
                "word of 3": chosen(right, rivals),
                "present, boxed": bool(right.boxes),
                "absent, boxed": np.mean([bool(answer.boxes) for answer in elsewhere]),
            }
        )
    return 100 * pd.DataFrame(rows).groupby("word").mean().astype(float)


def with_interval(by_word):
    """Format the mean over words, with a 95% confidence interval from resampling the words."""
    means = np.random.default_rng(0).choice(by_word, (2000, len(by_word))).mean(axis=1)
    return "{:.1f} [{:.0f}, {:.0f}]".format(by_word.mean(), *np.percentile(means, [2.5, 97.5]))


def context_surprisal(predictor, questions, names):
    """Mask the last word of another phrase, in captions where `names` replace the nouns."""
    surprisals = []
    for test, _, _ in questions[::2]:
        before = [phrase for phrase in test.caption.phrases if phrase.end <= test.start]
        after = [phrase for phrase in test.caption.phrases if phrase.start >= test.end]
        if not (nearest := after[:1] or before[-1:]):
            continue
        text, end = test.filled(names[test.word]).caption.text, nearest[0].end
        end += len(text) - len(test.caption.text) if after else 0
        start = text.rfind(" ", 0, end) + 1
        masked, word = f"{text[:start]}<mask>{text[end:]}", text[start:end]
        question = Question(test.picture.path, masked, words=[word], tokens=1)
        if log_prob := predictor.answer(question, test.picture).asked[0].log_prob:
            surprisals.append(-log_prob)
    return f"{np.mean(surprisals):.3f} at {len(surprisals)} masks"


@torch.no_grad()
def in_top_five(taught, states):
    """Return how often one taught word, and any, is among the five most probable outputs."""
    head = taught.word_head
    is_taught = torch.isin(head.read_out(states).topk(5).indices, head.taught.rows).float()
    return float(is_taught.sum(1).mean()) / len(head.taught.rows), float(is_taught.amax(1).mean())


def check_public_path(model, shots, name, test, cached):
    examples = [(shot.picture.path, shot.filled(name).caption.text) for shot in shots]
    started = time.perf_counter(), time.process_time()
    taught = learn(model, name, examples)
    seconds = time.perf_counter() - started[0], time.process_time() - started[1]
    (public,) = ground(taught, test.picture.path, f"a {name}", [f"a {name}"])
    np.testing.assert_allclose(public.scores, cached.find(test.picture, name).scores, atol=0.01)
    print("learn takes {:.1f} seconds, and {:.1f} of processor time".format(*seconds))


def main(options):
    model, captions = load_model(options.model), read_corpus(options.data).captions
    gova = load_benchmark("gova-mini").resolve(captions)
    cache = FeatureCache(options.cache, model.settings)
    if options.write_background:
        write_background(model, gova, cache)
    words, examples, tests = {
        "unseen": (gova.unseen, gova.shots, gova.unseen_tests),
        "tuning": (gova.tuning, gova.tuning_shots, gova.tuning_tests),
    }[options.words]
    names = dict(zip([word for word in words if word not in ADJECTIVES], NAMES, strict=False))
    shots = {word: first_shots(examples, word, max(SHOTS)) for word in names}
    questions = draw_questions(tests, names, captions)
    print(f"{len(names)} nouns, {len(questions)} questions", flush=True)

    encoded = encode_shots(model, shots, names, cache)
    models = {"untaught": model} | {f"{n} examples": teach(model, encoded, n) for n in SHOTS}
    models["8 mismatched"] = teach(model, encode_shots(model, mismatched(shots), names, cache), 8)
    predictors = {condition: CachedPredictor(own, cache) for condition, own in models.items()}
    first = questions[0][0]
    check_public_path(model, shots[first.word], names[first.word], first, predictors["8 examples"])
    for condition, predictor in reversed(predictors.items()):
        by_word = answer_questions(predictor, questions, names)
        print(condition, by_word.apply(with_interval).to_dict(), flush=True)

    for condition in ("untaught", "8 examples", "8 mismatched"):
        surprisal = context_surprisal(predictors[condition], questions, names)
        print(f"surprisal of another word, {condition}: {surprisal}", flush=True)
    real = context_surprisal(predictors["untaught"], questions, {word: word for word in names})
    print(f"surprisal of another word, with the real noun: {real}")

    states = word_states(model, gova.validation[::3], cache)
    alone = [in_top_five(teach(model, {name: encoded[name]}, 8), states)[0] for name in encoded]
    each, any_word = in_top_five(models["8 examples"], states)
    print(f"in the top five at {len(states)} other masks, taught alone: {np.mean(alone):.1%}")
    print(f"taught together: {each:.1%} for each word, and {any_word:.1%} for any")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=SHIPPED)
    parser.add_argument("--words", choices=["unseen", "tuning"], default="unseen")
    parser.add_argument("--cache", type=Path, default="runs/cache")
    parser.add_argument("--write-background", action="store_true")
    main(parser.parse_args())
