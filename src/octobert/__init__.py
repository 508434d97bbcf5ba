"""A companion to World-to-Words: the GOVA task, the OctoBERT model and their metrics.

`docs/api.md` describes the names below. Each loads on first use, so that `--help` needs no torch.
"""

import re
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

__version__ = "0.3.0.dev0"

_NAMES = """
    data.benchmarks: load_benchmark
    data.readers.corpus: read_corpus
    data.readers.lines: write_lines
    errors: InputError OctobertError TrainingError
    few_shot.lessons: Lesson first_pairs teach
    few_shot.rows: Method
    metrics.predictions: Prediction read_predictions write_predictions
    metrics.scores: score score_differences score_intervals score_words
    model.octobert: OctoBERT
    models: load_model register_model save_model
    pipeline.intervals: estimate
    pipeline.learner: FewShotLearner
    pipeline.outcomes: read_outcomes
    pipeline.profiles: load_profile
    pipeline.study: Study
"""
_MODULES = ("benchmark", "finetune", "learn", "predict", "record", "reproduce", "trials", "widget")
__all__ = ["__version__", *(word for word in _NAMES.split() if not word.endswith(":"))]


def _exports(package: str, names: str) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, which loads `names` on first use. Each follows its module."""
    homes = {
        n: module for module, row in re.findall(r"(\S+):([^:]*)\n", names) for n in row.split()
    }

    def load(name: str) -> Any:
        if package == __name__ and name in _MODULES:
            return import_module(f"{package}.{name}")
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]


__getattr__ = _exports(__name__, _NAMES)
# In a notebook, importing transformers asks for widgets. Our progress bars are plain text.
warnings.filterwarnings("ignore", "IProgress not found")
