"""Our own method of learning words, against the paper's recipe. Notebook 09 derives it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from octobert.data.records import Cloze
from octobert.experiments.answers import per_test
from octobert.experiments.lessons import spread
from octobert.few_shot.cached_tests import CachedTests
from octobert.few_shot.learner import FewShotLearner
from octobert.few_shot.lessons import Lesson, first_pairs, first_shots
from octobert.few_shot.rows import Method, usual_share, with_words
from octobert.few_shot.states import word_states
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import score
from octobert.pipeline.study import Study

RECIPES = ("recipe", "rehearsal")
BUDGETS = (1 / 8, 8)  # times the usual share


class Learners:
    """Five ways for one model to meet some words and then take some tests."""

    def __init__(
        self, study: Study, variant: str, shots: list[Cloze], words: list[str], tests: list[Cloze]
    ) -> None:
        self.shots, self.words, self.recipe = shots, words, FewShotLearner(study, variant)
        self.model = model = study.teachable(variant)
        self.exam = CachedTests(model, tests, set(words), study.features)
        self.states = cache(lambda own: word_states(model, own, study.features))

    def after(self, learner: str, choice: Any, count: int, skip: int = 0) -> list[Prediction]:
        if learner in RECIPES:
            pairs = first_pairs(self.shots, self.words, count, skip)
            lesson = Lesson(pairs, choice[0] * len(self.words), *choice[1:])
            told = self.words if learner == "rehearsal" else ()
            return self.recipe.after(lesson, self.exam.tests, told)
        own = {w: self.states(tuple(first_shots(self.shots, w, count, skip))) for w in self.words}
        return self.exam.take(with_words(self.model, own, choice))


def candidates(study: Study) -> dict[str, Sequence[Any]]:
    few, own = study.profile.few_shot, study.profile.fast_mapping
    share = usual_share(len(study.gova.unseen))  # also for the tuning words, which are fewer

    def grid(trusts: Sequence[float], readings: Sequence[float]) -> list[Method]:
        return [Method(share, *choice) for choice in product(trusts, own.freedoms, readings)]

    return {
        "recipe": list(product(own.recipe_steps, few.rates, few.mask_rates)),
        "rehearsal": list(product([own.rehearsal_steps], few.rates, [min(few.mask_rates)])),
        "rows": grid([0], [0]),
        "rows+text": grid(own.trusts, [0]),
        "rows+reader": grid(own.trusts, own.readings),
    }


@lru_cache(maxsize=1)
def _trials(study: Study, variant: str, weights: str) -> pd.DataFrame:
    gova, profile = study.gova, study.profile
    rows = [(name, i, c) for name, own in candidates(study).items() for i, c in enumerate(own)]
    trials = pd.DataFrame(rows, columns=["learner", "place", "choice"])
    if not gova.tuning_tests:
        middle = trials.groupby("learner")["place"].transform("size") // 2
        return trials.assign(tuning=np.nan, seen=np.nan, chosen=trials["place"] == middle)
    kept = spread(gova.validation, profile.few_shot.seen_sample)
    learners = Learners(study, variant, gova.tuning_shots, gova.tuning, kept + gova.tuning_tests)
    results = [learners.after(name, c, max(profile.fast_mapping.shots)) for name, _, c in rows]
    trials["tuning"] = [score(own[len(kept) :])["log_g_ppl_all"] for own in results]
    trials["seen"] = [score(own[: len(kept)])["log_g_ppl_all"] for own in results]
    loss = trials["tuning"] + trials["seen"].where(trials["learner"] == "rehearsal", 0)
    return trials.assign(chosen=trials.index.isin(loss.groupby(trials["learner"]).idxmin()))


def fast_mapping_tuning(study: Study, variant: str) -> pd.DataFrame:
    """Each learner takes the settings that teach the tuning words best. Rehearsal also counts
    the old words.
    """
    trials = _trials(study, variant, study.model_key(variant))
    fields = dict.fromkeys(RECIPES, ("steps per word", "rate", "mask rate"))
    settings = [
        ", ".join(map("{} {:.3g}".format, fields.get(learner, Method._fields), choice))
        for learner, choice in zip(trials["learner"], trials["choice"], strict=True)
    ]
    return trials.assign(settings=settings)[["learner", "settings", "tuning", "seen", "chosen"]]


def fast_mapping(study: Study, variant: str) -> pd.DataFrame:
    """All unseen words at once, over separate draws of shots. The slow recipes take the most."""
    gova, settings = study.gova, study.profile.fast_mapping
    trials = _trials(study, variant, study.model_key(variant)).query("chosen")
    chosen, most = dict(zip(trials["learner"], trials["choice"], strict=True)), max(settings.shots)
    learners = Learners(
        study, variant, gova.shots, gova.unseen, gova.seen_tests + gova.unseen_tests
    )
    plan = [(name, most, 1.0) for name in RECIPES]
    plan += product(["rows", "rows+text", "rows+reader"], [0, *sorted(settings.shots)], [1.0])
    plan += product(["rows+reader"], [most], BUDGETS)
    boundary, tables = len(gova.seen_tests), []
    for (name, shots, budget), draw in product(plan, range(settings.draws)):
        choice = chosen[name]
        if budget != 1:
            choice = choice._replace(share=budget * choice.share)
        after = learners.after(name, choice, shots, skip=draw * most)
        about = {"learner": name, "shots": shots, "budget": budget, "draw": draw}
        tables.append(per_test(study, "seen", after[:boundary], None, **about))
        tables.append(per_test(study, "unseen", after[boundary:], None, **about))
    return pd.concat(tables)


def invented_words(study: Study, variant: str) -> pd.DataFrame:
    """Rename one seen word at a time, and teach the new name from validation pictures."""
    gova, settings, model = study.gova, study.profile.fast_mapping, study.teachable(variant)
    seen, most = CachedTests(model, gova.seen_tests, set(), study.features), max(settings.shots)
    answers = np.array([test.word for test in seen.tests])
    before = np.mean([own.rank == 1 for own in seen.take(model)])
    trials: list[tuple[str, float, float, float]] = []
    for word in gova.seen:
        shots = list({test.picture: test for test in gova.validation if test.word == word}.values())
        if len(shots) >= most and word in answers and len(trials) < settings.synonyms:
            lesson = {"blicket": word_states(model, shots[:most], study.features)}
            renamed = with_words(model, lesson)
            top_5 = np.array(seen.ranks(renamed, "blicket")) <= 5
            lost = before - np.mean([own.rank == 1 for own in seen.take(renamed)])
            trials.append(
                (word, top_5[answers == word].mean(), top_5[answers != word].mean(), lost)
            )
    return pd.DataFrame(trials, columns=["word", "own_top_5", "other_top_5", "hr@1_lost"])
