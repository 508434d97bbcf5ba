"""An experiment: a function that measures one model and returns a table.

`params/experiments.yml` lists the study's own experiments. Any other is a user's.
"""

import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from octobert.core.code_hash import CodeHashes, source_hash, user_code
from octobert.core.settings import Profile, Settings
from octobert.core.storage import PACKAGE, read_text, validated
from octobert.data.readers.profiles import EXPERIMENTS_FILE, parse_yaml
from octobert.pipeline.variants import compute_expressions, seeds_of

if TYPE_CHECKING:
    from octobert.pipeline.study import Study

ExperimentFunction = Callable[["Study", str], pd.DataFrame]
ALL_SETTINGS = (
    "checkpoint model training experiments baselines few_shot predictors naming fast_mapping"
)


class PlannedExperiment(Settings):
    """One entry of `params/experiments.yml`, which explains the fields."""

    function: str
    notebook: str | None = None
    definition: str | None = None
    models: list[str | list[str]]
    when: str | bool = True
    reads: str = ""
    one_seed: bool = False
    needs: dict[str, str] = {}
    own_runs: bool = False
    runs: str | None = None

    def models_under(self, profile: Profile) -> list[str]:
        """List the models that this experiment measures under a profile."""
        when, models = compute_expressions([self.when, self.models], profile)
        groups = [[group] if isinstance(group, str) else group for group in models]
        return [model for group in groups for model in group] if when else []


PLANNED = {
    name: validated(PlannedExperiment, fields, f"{EXPERIMENTS_FILE.name}, {name}")
    for name, fields in parse_yaml(read_text(EXPERIMENTS_FILE), EXPERIMENTS_FILE.name).items()
}


@dataclass(frozen=True)
class Experiment:
    """A function with the name under which its tables are stored. `experiment` creates one."""

    name: str
    function: ExperimentFunction | None  # None if only its notebook can run it
    code: CodeHashes  # of the cell or file that defines the function, unless that is in the package
    reads: str = ALL_SETTINGS
    one_seed: bool = False
    needs: Mapping[str, str] | str | None = None
    own_runs: bool = False
    reuse: bool = False
    planned: bool = False  # whether it is the study's own experiment of this name, unedited

    @classmethod
    def from_plan(
        cls, name: str, function: ExperimentFunction | None, source: str | None
    ) -> "Experiment":
        """Build an experiment of `params/experiments.yml`. `source` is its notebook cell."""
        entry = PLANNED[name]
        unedited = source is None or source_hash(source) == entry.definition
        code = {} if source is None else {f"the cell that defines {name}": source_hash(source)}
        options = entry.model_dump(include={"reads", "one_seed", "needs", "own_runs"})
        return cls(name, function, code, **options, reuse=unedited, planned=unedited)

    def needed_by(self, model: str) -> str | None:
        """Name the other variant that this experiment uses when it measures a model."""
        return self.needs.get(model) if isinstance(self.needs, Mapping) else self.needs

    def __call__(self, study: "Study", model: str) -> pd.DataFrame:
        """Return its results for the study's own seed, so that another experiment can use them."""
        profile = study.profile
        seed = seeds_of(profile, model)[0] if self.one_seed else profile.seed
        return study.measure(self, [model], seeds=[seed])


def experiment(name: str, **options: Any) -> Callable[[ExperimentFunction], Experiment]:
    """Turn a function of a study and a model's name into an experiment for `Study.measure`.

    The function returns a DataFrame. Your own experiment is computed every time that you measure
    it, because we cannot know which variables and files it reads.

    Args:
        name: The name under which `read_outcomes` finds its results.
        **options: Any of the following.

            - `reuse`: If true, stored results are used for as long as the data, the settings, the
              trained model, and the cell or file that defines the function stay the same. A change
              to a variable in another cell, or to a file that the function reads, goes unnoticed.
            - `reads`: The settings that it uses besides those of the data and the model, such as
              `"few_shot.shots naming"`. The default is all of them. Add `seeds` if it uses the
              models of every seed.
            - `one_seed`: If true, it is measured under the lowest seed alone.
            - `needs`: Another variant whose trained model it uses.
            - `own_runs`: If true, it trains its own runs and does not use the model's usual one.
    """

    def decorate(function: ExperimentFunction) -> Experiment:
        in_package = str(getattr(function, "__module__", "")).startswith(f"{PACKAGE.name}.")
        source = None if in_package else _defining_source(function)
        if name in PLANNED and not options:
            return Experiment.from_plan(name, function, source)
        code = user_code([(f"the code that defines {name}", source or "")])
        built = Experiment(name, function, code, **options)
        return built if source else replace(built, reuse=False)  # it was typed at a prompt

    return decorate


def _defining_source(function: Callable[..., Any]) -> str:
    """Return the whole notebook cell or file that defines a function, or "" if there is none."""
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))
