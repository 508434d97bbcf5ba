"""The second paper's experiments: naming with familiar words, and with words held out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from octobert.naming.metrics import (
    gold_rank,
    similarity_among,
    similarity_of_errors,
    similarity_to_gold,
)
from octobert.naming.models import (
    Array,
    Combination,
    MostFrequent,
    Projection,
    SimWap,
    Transfer,
    Wac,
)
from octobert.naming.task import Regions, Task, build_task, plural_pairs
from octobert.pipeline.study import Study
from octobert.settings import NamingSettings

THREE = ("transfer", "wac", "sim-wap")
VOTES = ("sim-wap+transfer", "sim-wap+wac", "transfer+wac", "wac+transfer+sim-wap")
CALIBRATED = {"transfer": "transfer", "wac-top5": "wac-top5", "sim-wap": "sim-wap-raw"}
CHOSEN_BY = {"full": 5, "disjoint": 1}  # the k of the hit@k that picks a calibration


@lru_cache(maxsize=1)
def task_of(study: Study) -> Task:
    return build_task(study)


def fit_models(task: Task, settings: NamingSettings, standardise: bool = False) -> dict[str, Any]:
    X, Y, vectors = task.train.features, task.train.names, task.vectors
    wac = FrozenEstimator(Wac(C=1 / settings.lasso).fit(X, Y))  # fitted once, and shared
    models = {
        "transfer": Transfer(vectors, settings.ridge),
        "wac": wac,
        "wac-top5": Projection(wac, vectors, 5),
        "wac-top10": Projection(wac, vectors, 10),
        "sim-wap": SimWap(vectors, settings.ridge, standardise),
    }
    return {name: model.fit(X, Y) for name, model in models.items()}


@lru_cache(maxsize=1)
def familiar_scores(study: Study) -> dict[str, Array]:
    """Each model's and each vote's (test regions, words) scores."""
    task, settings = task_of(study), study.profile.naming
    models, (_, X, Y) = fit_models(task, settings), task.train
    models["most-frequent"] = MostFrequent().fit(X, Y)
    models["sim-wap-standardised"] = SimWap(task.vectors, settings.ridge, True).fit(X, Y)
    for vote in VOTES:
        models[vote] = Combination([FrozenEstimator(models[m]) for m in vote.split("+")]).fit(X, Y)
    return {name: model.decision_function(task.test.features) for name, model in models.items()}


def _regions(regions: Regions, words: Sequence[str]) -> pd.DataFrame:
    """A region's `word` is the first of its names."""
    images = [referent.picture.id for referent in regions.referents]
    return pd.DataFrame({"image": images, "word": np.array(words)[regions.names.argmax(axis=1)]})


def names(study: Study, _: str) -> pd.DataFrame:
    task = task_of(study)
    similarity = task.vectors @ task.vectors.T
    table = pd.DataFrame(
        {
            "word": task.words,
            "train": task.train.names.sum(axis=0),
            "test": task.test.names.sum(axis=0),
            "has_vector": True,
            "hypernym": task.among(study.profile.naming.hypernyms),
            "held_out_form": task.among(next(p[1] for p in _plans(study) if p[0] == "plurals")),
            "mean_cosine": (similarity.sum(axis=1) - 1) / (len(similarity) - 1),
            "nearest": [" ".join(np.array(task.words)[np.argsort(-s)[1:6]]) for s in similarity],
        }
    )
    return pd.concat([table, pd.DataFrame({"word": task.without_vector, "has_vector": False})])


def naming(study: Study, _: str) -> pd.DataFrame:
    """The `rank` of each test region's best name, and how alike the models' best words are."""
    task, tables = task_of(study), []
    similarity, gold = task.vectors @ task.vectors.T, task.test.names
    for name, scores in familiar_scores(study).items():
        table = _regions(task.test, task.words).assign(namer=name, rank=gold_rank(scores, gold))
        for k in (5, 10) if name in THREE else ():
            table[f"among@{k}"] = similarity_among(scores, similarity, k)
            table[f"gold@{k}"] = similarity_to_gold(scores, gold, similarity, k)
            table[f"errors@{k}"] = similarity_of_errors(scores, gold, similarity, k)
        tables.append(table)
    return pd.concat(tables)


def _plans(study: Study) -> Iterator[tuple[str, list[str], list[str] | None]]:
    """Each split's folds: the held-out names, and the names that take part if not all."""
    words, settings = task_of(study).words, study.profile.naming
    rng = np.random.default_rng(study.profile.seed)
    pairs = settings.plurals or [tuple(rng.permutation(pair)) for pair in plural_pairs(words)]
    pairs = [pair for pair in pairs if set(pair) <= set(words)]  # (trained, held out)
    for fold in np.array_split(rng.permutation(words), settings.folds):
        yield "random", list(fold), None
    yield "hypernyms", [word for word in words if word in settings.hypernyms], None
    yield "plurals", [held for _, held in pairs], [word for pair in pairs for word in pair]


def calibrations(scores: Array, trained: Array) -> dict[str, Array]:
    """The scores as they are, and without each word's mean, or spread too, on training regions."""
    centred = scores - trained.mean(axis=0)
    return {
        "none": scores,
        "centred": centred,
        "standardised": centred / (trained.std(axis=0) + 1e-9),
    }


def _ranks(task: Task, regions: Regions, held: Array, scores: Mapping[Any, Array]) -> pd.DataFrame:
    return pd.concat(
        _regions(regions, task.words).assign(
            namer=name,
            calibration=calibration,
            full=gold_rank(own, regions.names),
            disjoint=gold_rank(own[:, held], regions.names[:, held]),
        )
        for (name, calibration), own in scores.items()
    )


def zero_shot(study: Study, _: str) -> pd.DataFrame:
    """The rank of a held-out name in the `full` vocabulary, and in the `disjoint` one.

    A `…-calibrated` model takes the calibration that serves other held-out names best, on the
    training side's regions of the random folds. No test region or name of its own has a say.
    """
    task, settings = task_of(study), study.profile.naming
    rng, folds, trials = np.random.default_rng(study.profile.seed), [], []
    for split, unseen, vocabulary in _plans(study):
        own = task.hold_out(unseen, vocabulary)
        if not (len(own.test.names) and len(own.train.names)):
            continue
        held, models = own.among(unseen), fit_models(own, settings, standardise=True)
        del models["wac"]
        models["sim-wap-raw"] = SimWap(own.vectors, settings.ridge).fit(*own.train[1:])
        trained = {
            name: model.decision_function(own.train.features) for name, model in models.items()
        }
        sides = {"test": own.test}
        if split == "random" and task.train.names[:, held].any():
            sides["validation"] = task.train.named_by(task.train.names & held)
        for side, regions in sides.items():
            scores = {("chance", "none"): rng.random(regions.names.shape)}
            for name, model in models.items():
                ways = calibrations(model.decision_function(regions.features), trained[name])
                scores |= {(name, way): values for way, values in ways.items()}
            ranks = _ranks(own, regions, held, scores)
            if side == "test":
                folds.append((split, unseen, ranks))
            else:
                trials.append(ranks)
    tried, tables = pd.concat(trials), []
    for fold, (split, unseen, ranks) in enumerate(folds):
        own_rows = [ranks[ranks["calibration"] == "none"].drop(columns="calibration")]
        others = tried[~tried["word"].isin(unseen)]
        for name, raw in CALIBRATED.items():
            mine, trial = ranks[ranks["namer"] == raw], others[others["namer"] == raw]
            row = mine.loc[mine["calibration"] == "none", ["image", "word"]]
            for vocabulary_kind, k in CHOSEN_BY.items():
                hits = (trial[vocabulary_kind] <= k).groupby(
                    [trial["calibration"], trial["word"]], sort=False
                )
                best = hits.mean().groupby("calibration", sort=False).mean().idxmax()
                row[vocabulary_kind] = mine.loc[mine["calibration"] == best, vocabulary_kind]
                row[f"{vocabulary_kind}_calibration"] = best
            own_rows.append(row.assign(namer=f"{name}-calibrated"))
        tables.append(pd.concat(own_rows).assign(held_out=split, fold=fold))
    return pd.concat(tables)
