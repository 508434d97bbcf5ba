"""Tables and verdicts of the naming experiments, from scores that are kept region by region."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from octobert.evaluation.scoring import item_intervals
from octobert.naming.models import Array
from octobert.naming.task import Regions
from octobert.report.notebook import say, show_table, verdict
from octobert.report.tables import format_score, interval_row, published
from octobert.study import Study


def by_region(regions: Regions, columns: Mapping[str, Array]) -> pd.DataFrame:
    """Some metrics of each region, under its image: intervals resample whole images."""
    images = pd.Index([referent.picture.id for referent in regions.referents], name="image")
    return pd.DataFrame(columns, images, dtype=float)


def show_naming_table(
    study: Study, name: str, results: Mapping[Any, pd.DataFrame], keys: Sequence[str] = ("model",)
) -> pd.DataFrame:
    """Save and display the means of `results`, with the paper's table of that `name`.

    The CSV file has one row per result, and the paper's numbers in the columns `published_…`.
    """
    rows = {key: interval_row(len(own), item_intervals(own)) for key, own in results.items()}
    ours = pd.DataFrame(rows.values(), pd.Index(rows).set_names(keys)).reset_index()
    ours.insert(0, "source", study.profile.name)
    ours.insert(1, "corpus", naming_source(study))
    paper, metrics = published(name), list(next(iter(results.values())))
    both = pd.concat([ours, paper], ignore_index=True)
    text = both[["source", *keys]].rename(columns=str.capitalize)
    text = text.assign(**{m: both.apply(format_score, axis=1, metric=m) for m in metrics})
    beside = paper.set_index(list(keys))[metrics].add_prefix("published_")
    show_table(study, name, ours.join(beside, on=list(keys)), text)
    return ours.set_index(list(keys))


def naming_source(study: Study) -> str:
    return "ReferIt" if study.profile.naming.referit else study.source


def compare_naming(
    question: str, first: pd.DataFrame, second: pd.DataFrame, metric: str
) -> pd.Series:
    """Say whether `first` is higher than `second`, and return the paired difference."""
    difference = item_intervals(first[[metric]] - second[[metric]])
    ours, theirs = (format_score(own.mean(), metric) for own in (first, second))
    interval = format_score(pd.Series(interval_row(len(first), difference)), metric)
    say(
        f"{question} **{verdict(difference.loc[metric])}**: {metric} {ours} against {theirs}, "
        f"a difference of {interval}."
    )
    return difference.loc[metric]
