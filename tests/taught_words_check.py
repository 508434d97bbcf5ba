"""Measure what docs/words.md says of taught words, beyond the experiment of chapter 9.

    ./run python tests/taught_words_check.py DIR [--model M] [--tuning] [--out runs/shipped]

`--write-background` first renews the statistics of the model's backbone, from `gova-mini`'s
validation photographs.
"""

import argparse
import time

import numpy as np
import torch

from octobert import Study, load_model
from octobert.checkpoints.loading import SHIPPED
from octobert.comprehension import CachedPredictor, ComprehensionTest
from octobert.data.readers.trials import Question
from octobert.few_shot import word_states
from octobert.few_shot.meanings import BACKGROUND
from octobert.learn import learn
from octobert.model.files import write_tensors


def write_background(study, model):
    pictures = dict.fromkeys(test.picture for test in study.gova.validation)
    cache, backbone = study.dataset.features(model.settings, pictures), model.settings.backbone
    features = torch.cat([cache[picture].flatten(0, 1) for picture in pictures]).float()
    if backbone.earlier_layer:  # its channels come last, and are not used
        features = features[:, : -model.image_encoder.backbone.body.config.hidden_size]
    statistics = {"mean": features.mean(dim=0).half(), "covariance": features.T.cov().half()}
    settings = backbone.model_dump(exclude={"earlier_layer"})
    write_tensors(BACKGROUND, statistics, {"backbone": settings})


def context_surprisal(experiment, model, names):
    """Mask the last word of another phrase, in captions where `names` replace the nouns."""
    predictor, surprisals = CachedPredictor(model, experiment.cache), []
    for test in (trial.test for trial in experiment.trials[::2]):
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


def main(options):
    study, model = Study("shipped", options.data, options.out), load_model(options.model)
    if options.write_background:
        write_background(study, model)
    experiment = ComprehensionTest(study, model, options.tuning)
    names, shots = experiment.names, experiment.shots
    taught = experiment.teach(shots, 8)
    if options.tuning:
        print(experiment.ask(taught).drop(columns="test").mean().round(3).to_string())

    noun, name = next(iter(names.items()))
    started = time.perf_counter()
    learn(model, name, [(own.picture.path, own.filled(name).caption.text) for own in shots[noun]])
    print(f"learn takes {time.perf_counter() - started:.1f} seconds for 8 photographs")

    for condition, reader, words in [
        ("the taught name", taught, names),
        ("the untaught name", model, names),
        ("the real noun", model, {noun: noun for noun in names}),
    ]:
        surprisal = context_surprisal(experiment, reader, words)
        print(f"surprisal of another word, beside {condition}: {surprisal}", flush=True)

    states = word_states(model, study.gova.validation[::3], experiment.cache)
    alone = [in_top_five(experiment.teach({noun: shots[noun]}, 8), states)[0] for noun in names]
    each, any_word = in_top_five(taught, states)
    print(f"in the top five at {len(states)} other masks, taught alone: {np.mean(alone):.1%}")
    print(f"taught together: {each:.1%} for each word, and {any_word:.1%} for any")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=SHIPPED)
    parser.add_argument("--tuning", action="store_true", help="use the tuning words")
    parser.add_argument("--out")
    parser.add_argument("--write-background", action="store_true")
    main(parser.parse_args())
