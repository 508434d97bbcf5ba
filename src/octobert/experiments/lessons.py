"""The paper's few-shot experiments (section 4.2). Settings are chosen on the tuning words."""

from collections.abc import Callable, Sequence
from itertools import product

import pandas as pd
import torch

from octobert.cache import cached
from octobert.data.records import Cloze, clozes_key
from octobert.experiments.answers import per_test
from octobert.few_shot.learner import FewShotLearner
from octobert.few_shot.lessons import Lesson, first_pairs
from octobert.metrics.evaluation import answer, answer_rows, as_asked, wrong_pictures
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import score
from octobert.model.base import Model
from octobert.pipeline.study import Study
from octobert.storage import fingerprint


def spread(tests: Sequence[Cloze], count: int) -> list[Cloze]:
    """About `count` of the tests, at even steps."""
    return list(tests[:: max(len(tests) // count, 1)])


def _tried(
    learner: FewShotLearner, words: Sequence[Sequence[str]], *settings: float
) -> dict[str, float]:
    """Log G-PPL after a lesson on each group of tuning `words`: theirs, and on validation."""
    gova, few = learner.study.gova, learner.study.profile.few_shot
    (steps, rate, mask_rate), kept = settings, spread(gova.validation, few.seen_sample)
    old: list[Prediction] = []
    new: list[Prediction] = []
    for group in words:
        pairs = first_pairs(gova.tuning_shots, group, min(few.shots))
        tests = [test for test in gova.tuning_tests if test.word in group]
        after = learner.after(Lesson(pairs, int(steps) * len(group), rate, mask_rate), kept + tests)
        old, new = old + after[: len(kept)], new + after[len(kept) :]
    return {"tuning": score(new)["log_g_ppl_all"], "seen": score(old)["log_g_ppl_all"]}


def _tuned(
    study: Study, variant: str, words: list[list[str]], grid: list[tuple[float, ...]]
) -> pd.DataFrame:
    """The candidate with the lowest mean of the two log G-PPLs is `chosen`."""
    table = pd.DataFrame(grid, columns=["steps", "rate", "mask_rate"])
    if len(grid) == 1 or not study.gova.tuning_tests:
        return table[:1].assign(tuning=float("nan"), seen=float("nan"), chosen=True)
    learner = FewShotLearner(study, variant)
    table = table.join(pd.DataFrame(_tried(learner, words, *own) for own in grid))
    return table.assign(chosen=table.index == (table["tuning"] + table["seen"]).idxmin())


def chosen(tuning: pd.DataFrame) -> tuple[int, float, float]:
    steps, rate, mask_rate = tuning.loc[tuning["chosen"], ["steps", "rate", "mask_rate"]].iloc[0]
    return int(steps), float(rate), float(mask_rate)


def lesson_tuning(study: Study, variant: str) -> pd.DataFrame:
    """The rate and the mask rate of a lesson on many words."""
    few = study.profile.few_shot
    grid = product([few.steps_per_word], few.rates, few.mask_rates)
    return _tuned(study, variant, [study.gova.tuning], list(grid))


def one_class_tuning(study: Study, variant: str) -> pd.DataFrame:
    """With those rates, the length of a lesson on one word."""
    steps, *rates = chosen(lesson_tuning(study, variant))
    grid = [(own, *rates) for own in study.profile.few_shot.one_class_steps or [steps]]
    return _tuned(study, variant, [[word] for word in study.gova.tuning], grid)


def multi_class_lesson(study: Study, variant: str, shots: int) -> Lesson:
    steps, *rates = chosen(lesson_tuning(study, variant))
    gova = study.gova
    return Lesson(first_pairs(gova.shots, gova.unseen, shots), steps * len(gova.unseen), *rates)


def multi_class(study: Study, variant: str) -> pd.DataFrame:
    """One lesson on all the unseen words, for each number of shots."""
    learner, tables = FewShotLearner(study, variant), []
    for shots in [0, *sorted(set(study.profile.few_shot.shots))]:
        lesson = multi_class_lesson(study, variant, shots)
        after = examine(study, learner.key(lesson), lambda own=lesson: learner.taught(own))  # type: ignore[misc]
        tables.append(after.assign(shots=shots))
    return pd.concat(tables)


def one_class(study: Study, variant: str) -> pd.DataFrame:
    """One lesson for each word and number of shots, if the word has that many."""
    gova, few, learner = study.gova, study.profile.few_shot, FewShotLearner(study, variant)
    settings, sample = (
        chosen(one_class_tuning(study, variant)),
        spread(gova.seen_tests, few.seen_sample),
    )
    tables = []
    for word, shots in product(gova.unseen, [0, *sorted(set(few.shots))]):
        lesson = Lesson(first_pairs(gova.shots, [word], shots), *settings)
        tests = [test for test in gova.unseen_tests if test.word == word]
        if tests and len(lesson.pairs) == shots:
            after, about = learner.after(lesson, tests + sample), {"taught": word, "shots": shots}
            tables.append(per_test(study, "unseen", after[: len(tests)], tests, **about))
            tables.append(per_test(study, "seen", after[len(tests) :], sample, **about))
    return pd.concat(tables)


def examine(
    study: Study, maker: object, make: Callable[[], Model], seen: bool = True
) -> pd.DataFrame:
    """The tests after a lesson, with a new word's rank among the new words alone.

    That is `new_rank` with its own picture, and `new_rank_wrong_image` with another test's.
    """
    tests = {name: own for name, own in study.gova.tests.items() if seen or name == "unseen"}

    def measure() -> dict[str, list[object]]:
        model = make()
        tables = [per_test(study, name, study.test(model, own)) for name, own in tests.items()]
        tables[-1]["new_rank"] = ranks_among_new(study, model, wrong=False)
        tables[-1]["new_rank_wrong_image"] = ranks_among_new(study, model, wrong=True)
        return pd.concat(tables).to_dict("list")

    key = fingerprint(maker, *map(clozes_key, tests.values()))
    return pd.DataFrame(cached(study.cache / "lessons" / f"{key}.json", measure))


def ranks_among_new(study: Study, model: Model, wrong: bool) -> pd.Series:
    """Only words of one token take part, since the number of masks would give others away."""
    single = {word for word in study.gova.unseen if len(study.tokeniser.word_ids(word)) == 1}
    places = [i for i, test in enumerate(study.gova.unseen_tests) if test.word in single]
    if not places:
        return pd.Series(dtype=float)
    tests = [study.gova.unseen_tests[place] for place in places]
    items = study.tokeniser.clozes(as_asked(tests, model.word_head.taught_rows.keys()))
    rows = torch.cat(answer_rows(model, tests, items))
    shown = wrong_pictures(tests) if wrong else [test.picture for test in tests]
    answers = answer(model, items, shown, study.features, study.profile.runtime.micro_batch)
    rivals = rows.unique()
    return pd.Series({places[i]: int((p[0, rivals] >= p[0, rows[i]]).sum()) for i, p, _ in answers})
