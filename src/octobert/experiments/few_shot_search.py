"""The hyperparameter search for few-shot fine-tuning.

Candidates are scored on the tuning words, which are held out as the unseen words are. No test
example of a seen or an unseen word takes part.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from octobert.data.records import Cloze
from octobert.few_shot.lessons import Lesson, first_pairs
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import score
from octobert.pipeline.experiment import experiment
from octobert.pipeline.few_shot_learner import FewShotLearner
from octobert.pipeline.study import Study
from octobert.pipeline.variants import seeds_of


class Hyperparameters(NamedTuple):
    steps: int  # for each word
    rate: float
    mask_rate: float


def lesson_for(study: Study, words: Sequence[str], shots: int, choice: Hyperparameters) -> Lesson:
    """Set up few-shot fine-tuning on some words, with `shots` examples of each."""
    examples = study.gova.shots + study.gova.tuning_shots
    pairs = first_pairs(examples, words, shots, skipped_shots(study))
    return Lesson(pairs, choice.steps * len(words), choice.rate, choice.mask_rate)


def skipped_shots(study: Study) -> int:
    """Each seed starts further along every word's examples, so that the seeds cover that draw."""
    return study.profile.seed * min(study.profile.few_shot.shots)


def evenly_spaced(tests: Sequence[Cloze], count: int) -> list[Cloze]:
    """Take about `count` of the test examples, at even steps."""
    return list(tests[:: max(len(tests) // count, 1)])


@experiment("lesson_tuning")
def search_learning_rates(study: Study, variant: str) -> pd.DataFrame:
    """Choose a model's learning rate and mask rate, once for all of its seeds.

    Forgetting grows with every step, so a trial must be as long as the real fine-tuning. The tuning
    words are too few for that, and unseen words make up the number. Only their shots are used.
    """
    gova, few_shot = study.gova, study.profile.few_shot
    words = gova.tuning + gova.unseen[len(gova.tuning) :]
    grid = [
        Hyperparameters(few_shot.steps_per_word, rate, mask_rate)
        for rate, mask_rate in product(few_shot.rates, few_shot.mask_rates)
    ]
    return _search(study, variant, [words], grid, seeds_of(study.profile, variant))


@experiment("one_class_tuning")
def search_one_class_steps(study: Study, variant: str) -> pd.DataFrame:
    """Choose the number of steps for fine-tuning on a single word.

    This reuses the learning rate that the first search chose. Such a short run has few chances to
    mask its word, so it takes the highest mask rate.
    """
    few_shot = study.profile.few_shot
    first = best_hyperparameters(search_learning_rates(study, variant))
    lengths = few_shot.one_class_steps or [first.steps]
    grid = [Hyperparameters(steps, first.rate, max(few_shot.mask_rates)) for steps in lengths]
    one_at_a_time = [[word] for word in study.gova.tuning]
    return _search(study, variant, one_at_a_time, grid, [study.profile.seed])


def best_hyperparameters(trials: pd.DataFrame) -> Hyperparameters:
    """Read the winner from one model's table of trials."""
    best = trials[trials["chosen"]].iloc[0]
    return Hyperparameters(int(best["steps"]), float(best["rate"]), float(best["mask_rate"]))


def _search(
    study: Study,
    variant: str,
    groups: Sequence[Sequence[str]],
    grid: list[Hyperparameters],
    seeds: Sequence[int],
) -> pd.DataFrame:
    """Try every candidate under the first seed, and its best two under the other seeds.

    The winner has the lowest sum of two log G-PPLs, that of the tuning words and that of the seen
    words, on average over the seeds.
    """
    candidates = pd.DataFrame(grid)
    if len(grid) == 1 or not study.gova.tuning_tests:
        return candidates[:1].assign(tuning=np.nan, seen=np.nan, trial_seed=seeds[0], chosen=True)

    by_seed = []
    for seed in seeds:
        learner = FewShotLearner(study.changed({"seed": seed}), variant)
        scores = [_run_trial(learner, groups, grid[number]) for number in candidates.index]
        tried = candidates.join(pd.DataFrame(scores, candidates.index))
        by_seed.append(tried.assign(trial_seed=seed))
        candidates = candidates.loc[by_seed[0].eval("tuning + seen").nsmallest(2).index]
    trials = pd.concat(by_seed)
    mean_loss = trials.loc[candidates.index].eval("tuning + seen").groupby(level=0).mean()
    return trials.assign(chosen=trials.index == mean_loss.idxmin())


def _run_trial(
    learner: FewShotLearner, groups: Sequence[Sequence[str]], choice: Hyperparameters
) -> dict[str, float]:
    """Fine-tune on each group of words. Return the log G-PPL of the tuning and the seen words."""
    study, few_shot = learner.study, learner.study.profile.few_shot
    seen_examples = evenly_spaced(study.gova.validation, few_shot.seen_sample)
    seen: list[Prediction] = []
    new: list[Prediction] = []
    for words in groups:
        new_examples = [test for test in study.gova.tuning_tests if test.word in words]
        lesson = lesson_for(study, words, min(few_shot.shots), choice)
        predictions = learner.after(lesson, seen_examples + new_examples)
        seen += predictions[: len(seen_examples)]
        new += predictions[len(seen_examples) :]
    return {"tuning": score(new)["log_g_ppl_all"], "seen": score(seen)["log_g_ppl_all"]}
