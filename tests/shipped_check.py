"""Measure what the shipped model's card says beyond the benchmark's scores.

    ./run python tests/shipped_check.py DIR [--model M] [--out runs/shipped]

`cloze_tests` uses `gova-mini`'s validation photographs, and the other parts use test photographs.
"""

import argparse
import random
import time
from collections import defaultdict
from statistics import median

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

from octobert import Study, load_model, score
from octobert.checkpoints.loading import SHIPPED
from octobert.data import enclosing, words_in
from octobert.data.held_out import phrases_of
from octobert.data.readers.trials import Question, Trial
from octobert.experiments import EncodedExamples
from octobert.few_shot import first_shots, with_words, word_states
from octobert.inference.captions import phrase_cloze
from octobert.inference.predictor import Predictor
from octobert.inputs import picture_of
from octobert.inputs.noun_relations import implied_nouns, noun_of, plausible_words
from octobert.metrics import iou_all
from octobert.predict import predict, predict_trials, sample_photograph

MAIN = ["hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all"]


def ask(model, questions):
    return predict_trials(model, {n: Trial(q, {}, {}) for n, q in enumerate(questions)})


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


def phrases(study, model):
    """Ask about the corpus's test photographs as `ground` does, with one caption of each."""
    by_picture = defaultdict(list)
    for caption in (caption for caption in study.captions if caption.picture.split == "test"):
        by_picture[caption.picture].append(caption)
    rng, predictor, results = random.Random(0), Predictor(model), defaultdict(list)
    asked = {picture: rng.choice(captions) for picture, captions in by_picture.items()}
    texts = [phrase.word.lower() for phrase in phrases_of(asked.values())]

    def best_score(picture, text):
        return max(predictor.answer(Question(None, text, text), picture).scores, default=0)

    dog_scores, has_dog = [], []
    for picture, captions in by_picture.items():
        for phrase in phrases_of([asked[picture]]):
            cloze = phrase_cloze(model, picture, phrase.caption.text, (phrase.start, phrase.end))
            boxes, _ = predictor.locate(cloze)
            overlap = iou_all([picture.to_pixels(box) for box in phrase.boxes], boxes)
            results["annotated phrases with a box"].append(bool(boxes))
            results["Recall@1, merged boxes"].append(overlap >= 0.5)

        said = set().union(*(words_in(caption.text) for caption in captions))
        for name, words in {"unmentioned": said, "absent": plausible_words(said)}.items():
            for text in rng.sample([text for text in texts if noun_of(text) not in words], 2):
                results[f"{name} objects with a box"].append(best_score(picture, text) > 0)

        shown = implied_nouns(noun_of(phrase.word) for phrase in phrases_of(captions))
        kind = "of people" if "person" in shown else "with no person annotated"
        results[f"'a person' in photographs {kind}"].append(best_score(picture, "a person") > 0)
        dog_scores.append(best_score(picture, "a dog"))
        has_dog.append("dog" in shown)

    for colour in ("white", "black", "grey", "skyblue", "tan"):
        blank = picture_of(Image.new("RGB", (300, 200), colour))
        results["boxes on a blank image"] += [best_score(blank, t) > 0 for t in texts[:40]]
    means = {f"{name} (n = {len(values)})": np.mean(values) for name, values in results.items()}
    return means | {"AUC for 'a dog'": roc_auc_score(has_dog, dog_scores)}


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
    parts = {part.__name__: part for part in (cloze_tests, phrases, learning, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=SHIPPED)
    parser.add_argument("--out")
    parser.add_argument("--only", nargs="+", choices=parts, default=[*parts])
    options = parser.parse_args()
    model = load_model(options.model)
    study = Study("shipped", options.data, options.out).changed({"model": model.settings})
    for name in options.only:
        print(pd.Series(parts[name](study, model)).round(3).to_string(), flush=True)
