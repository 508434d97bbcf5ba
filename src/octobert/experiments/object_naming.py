"""The parts of the object-naming experiments: the models, the zero-shot folds and calibration."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from octobert.core.settings import NamingSettings, Profile
from octobert.naming.metrics import gold_rank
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
from octobert.pipeline.experiment import experiment
from octobert.pipeline.study import Study

COMBINATIONS = ("sim-wap+transfer", "sim-wap+wac", "transfer+wac", "wac+transfer+sim-wap")


class Fold(NamedTuple):
    split: str  # random, hypernyms or plurals
    held_out: list[str]
    vocabulary: list[str] | None  # the names that take part, if not all do


def zero_shot_folds(words: Sequence[str], profile: Profile) -> Iterator[Fold]:
    """Yield the random folds, then the hypernyms, and then one form of each plural pair."""
    settings, rng = profile.naming, np.random.default_rng(profile.seed)
    pairs = settings.plurals or [tuple(rng.permutation(pair)) for pair in plural_pairs(words)]
    pairs = [pair for pair in pairs if set(pair) <= set(words)]  # (trained, held out)
    for names in np.array_split(rng.permutation(words), settings.folds):
        yield Fold("random", list(names), None)
    yield Fold("hypernyms", [word for word in words if word in settings.hypernyms], None)
    yield Fold("plurals", [held for _, held in pairs], [word for pair in pairs for word in pair])


@experiment("names")
def list_names(study: Study, _: str) -> pd.DataFrame:
    """List the names, with their counts and their nearest neighbours among the word vectors."""
    task = build_task(study)
    similarity, words = task.vectors @ task.vectors.T, np.array(task.words)
    *_folds, plurals = zero_shot_folds(task.words, study.profile)
    table = {
        "word": task.words,
        "train": task.train.names.sum(axis=0),
        "test": task.test.names.sum(axis=0),
        "has_vector": True,
        "hypernym": task.among(study.profile.naming.hypernyms),
        "held_out_form": task.among(plurals.held_out),
        "mean_cosine": (similarity.sum(axis=1) - 1) / (len(similarity) - 1),
        "nearest": [" ".join(words[np.argsort(-row)[1:6]]) for row in similarity],
    }
    left_out = {"word": task.without_vector, "has_vector": False}
    return pd.concat([pd.DataFrame(table), pd.DataFrame(left_out)])


def fit_namers(task: Task, settings: NamingSettings, standardise: bool = False) -> dict[str, Any]:
    """Fit the five models of the paper's Table 1. `standardise` applies to SIM-WAP's targets."""
    features, names, vectors = task.train.features, task.train.names, task.vectors
    wac = FrozenEstimator(Wac(C=1 / settings.lasso).fit(features, names))  # fitted only once
    models = {
        "transfer": Transfer(vectors, settings.ridge),
        "wac": wac,
        "wac-top5": Projection(wac, vectors, 5),
        "wac-top10": Projection(wac, vectors, 10),
        "sim-wap": SimWap(vectors, settings.ridge, standardise),
    }
    return {name: model.fit(features, names) for name, model in models.items()}


def score_familiar_names(task: Task, settings: NamingSettings) -> dict[str, Array]:
    """Fit every model and combination, and return its (test regions, words) scores."""
    features, names = task.train.features, task.train.names
    models = fit_namers(task, settings)
    models["most-frequent"] = MostFrequent().fit(features, names)
    models["sim-wap-standardised"] = SimWap(task.vectors, settings.ridge, True).fit(features, names)
    for combination in COMBINATIONS:
        members = [FrozenEstimator(models[name]) for name in combination.split("+")]
        models[combination] = Combination(members).fit(features, names)
    return {name: model.decision_function(task.test.features) for name, model in models.items()}


def region_rows(regions: Regions, words: Sequence[str]) -> pd.DataFrame:
    """Start a table with a row for each region. Its `word` is the first of its names."""
    images = [referent.picture.id for referent in regions.referents]
    return pd.DataFrame({"image": images, "word": np.array(words)[regions.names.argmax(axis=1)]})


def rank_held_out_names(
    task: Task,
    models: Mapping[str, Any],
    regions: Regions,
    is_held_out: Array,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Rank the held-out names of some regions, under every model and every calibration.

    `full` is the rank among all names, and `disjoint` among the held-out ones alone. A calibration
    subtracts each word's mean score on the training regions, or also divides by its deviation.
    """
    scores = {("chance", "none"): rng.random(regions.names.shape)}
    for name, model in models.items():
        raw = model.decision_function(regions.features)
        in_training = model.decision_function(task.train.features)
        centred = raw - in_training.mean(axis=0)
        scores[name, "none"] = raw
        scores[name, "centred"] = centred
        scores[name, "standardised"] = centred / (in_training.std(axis=0) + 1e-9)
    return pd.concat(
        region_rows(regions, task.words).assign(
            namer=name,
            calibration=calibration,
            full=gold_rank(values, regions.names),
            disjoint=gold_rank(values[:, is_held_out], regions.names[:, is_held_out]),
        )
        for (name, calibration), values in scores.items()
    )


def with_best_calibration(ranks: pd.DataFrame, validation: pd.DataFrame) -> pd.DataFrame:
    """Keep the uncalibrated ranks, and add three models under their best calibration.

    `validation` holds the ranks of other held-out names on training images, and makes the choice.
    """
    tables = [ranks[ranks["calibration"] == "none"].drop(columns="calibration")]
    for namer in ("transfer", "wac-top5", "sim-wap-raw"):
        own, trials = ranks[ranks["namer"] == namer], validation[validation["namer"] == namer]
        table = own.loc[own["calibration"] == "none", ["image", "word"]]
        for vocabulary, k in {"full": 5, "disjoint": 1}.items():
            hits = trials[vocabulary] <= k
            by_word = hits.groupby([trials["calibration"], trials["word"]], sort=False).mean()
            best = by_word.groupby("calibration", sort=False).mean().idxmax()
            table[vocabulary] = own.loc[own["calibration"] == best, vocabulary]
            table[f"{vocabulary}_calibration"] = best
        tables.append(table.assign(namer=f"{namer.removesuffix('-raw')}-calibrated"))
    return pd.concat(tables)
