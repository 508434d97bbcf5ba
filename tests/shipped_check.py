"""Measure what the shipped model's card says beyond the benchmark's scores.

    ./run python tests/shipped_check.py DIR [--model M] [--out runs/shipped]

All but `learn` is measured on `gova-mini`'s validation photographs.
"""

import argparse
import random
import time
from statistics import median

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

from octobert import Study, load_model, score
from octobert.checkpoints.loading import SHIPPED
from octobert.data import enclosing, words_in
from octobert.data.readers.trials import Question, Trial
from octobert.experiments import EncodedExamples
from octobert.few_shot import first_shots, with_words, word_states
from octobert.predict import predict, predict_trials, sample_photograph

MAIN = ["hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all"]


def ask(model, questions):
    return predict_trials(model, {n: Trial(q, {}, {}) for n, q in enumerate(questions)})


def best_scores(model, asked):
    """Ask for each (picture, phrase) alone. No box scores 0."""
    answers = ask(model, [Question(image, phrase, phrase) for image, phrase in asked])
    return np.array([max(answer.scores, default=0) for answer in answers])


def cloze_tests(study, model):
    tests = study.gova.validation
    answers = study.test(model, tests)
    sides = np.array([np.diff(np.reshape(enclosing(t.boxes), (2, 2)), axis=0)[0] for t in tests])
    small = [answer for answer, side in zip(answers, sides, strict=True) if side.prod() < 0.02]
    blind = ask(model, [Question(None, test.prompt, words=[test.word]) for test in tests[::2]])
    return {name: score(answers)[name] for name in MAIN} | {
        "All-IoU of things under 2% of the picture": score(small)["iou_all"],
        "HR@1 with no picture, on every other test": np.mean([a.asked[0].rank == 1 for a in blind]),
        "log PPL with no picture": -np.mean([answer.asked[0].log_prob for answer in blind]),
    }


def absent_things(study, model):
    """A thing counts as absent if none of a photograph's captions has its noun."""
    rng, pictures = random.Random(0), {test.picture for test in study.gova.validation}
    said, phrases = {}, {}
    for caption in (caption for caption in study.captions if caption.picture in pictures):
        said.setdefault(path := caption.picture.path, set()).update(words_in(caption.text))
        phrases.setdefault(path, []).extend(caption.text[p.start : p.end] for p in caption.phrases)
    present = [(path, rng.choice(phrases[path]).lower()) for path in said]
    absent = [
        (rng.choice([path for path in said if not words_in(text.split()[-1]) & said[path]]), text)
        for _, text in present
    ]
    dogs = [(path, "a dog") for path in said]
    there, gone, dog = best_scores(model, present + absent + dogs).reshape(3, -1)
    has_dog = [bool(words & {"dog", "dogs", "puppy", "puppies"}) for words in said.values()]
    blanks = [Image.new("RGB", (300, 200), c) for c in ("white", "black", "grey", "skyblue", "tan")]
    on_blanks = [
        predict(model, blank, text, phrase=text).boxes
        for blank, (_, text) in zip(blanks * 10, present, strict=False)
    ]
    return {
        "AUC for 'a dog'": roc_auc_score(has_dog, dog),
        "present things with a box": (there > 0).mean(),
        "absent things with a box": (gone > 0).mean(),
        "things with a box on a blank picture": np.mean([*map(bool, on_blanks)]),
    }


def learning(study, model):
    """Teach all the unseen words from 8 shots each, in three draws, and take the tests."""
    gova, draws = study.gova, []
    seen, unseen = (
        EncodedExamples(study, model, tests, gova.unseen)
        for tests in (gova.seen_tests, gova.unseen_tests)
    )
    before = score(seen.evaluate(model))["log_ppl"]
    for skip in (0, 8, 16):
        shots = {word: first_shots(gova.shots, word, 8, skip) for word in gova.unseen}
        taught = with_words(model, {w: word_states(model, shots[w], study.features) for w in shots})
        new, old = score(unseen.evaluate(taught)), score(seen.evaluate(taught))
        draws.append([new["log_g_ppl_all"], new["hr@1"], old["log_ppl"] - before])
    names = ["unseen log G-PPL after learn", "unseen HR@1 after learn", "rise in seen log PPL"]
    return dict(zip(names, np.mean(draws, axis=0), strict=True))


def speed(_, model):
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        predict(model, sample_photograph(), "A woman in a white <mask> and a black jacket.")
        seconds.append(time.perf_counter() - started)
    return {"seconds for predict": median(seconds)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cloze_tests, absent_things, learning, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=SHIPPED)
    parser.add_argument("--out")
    parser.add_argument("--only", nargs="+", choices=parts, default=[*parts])
    options = parser.parse_args()
    study, model = Study("shipped", options.data, options.out), load_model(options.model)
    for name in options.only:
        print(pd.Series(parts[name](study, model)).round(3).to_string(), flush=True)
