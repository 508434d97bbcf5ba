"""A companion to World-to-Words: the GOVA task, the OctoBERT model and their metrics.

`docs/api.md` describes the names below. Each loads on first use, so that `--help` needs no torch.
"""

import warnings
from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"
_API = {
    "pipeline.intervals": "estimate",
    "pipeline.outcomes": "read_outcomes",
    "pipeline.profiles": "load_profile",
    "data.benchmarks": "load_benchmark",
    "data.readers.corpus": "read_corpus",
    "data.readers.lines": "write_lines",
    "errors": "InputError OctobertError TrainingError",
    "metrics.predictions": "Prediction read_predictions write_predictions",
    "metrics.scores": "score score_differences score_intervals score_words",
    "few_shot.learner": "FewShotLearner",
    "few_shot.lessons": "Lesson first_pairs teach",
    "few_shot.rows": "Method",
    "model.files": "save_model",
    "models": "load_model register_model",
    "model.octobert": "OctoBERT",
    "pipeline.study": "Study",
}
_HOMES = {name: module for module, names in _API.items() for name in names.split()}
_MODULES = ("benchmark", "learn", "predict", "record", "reproduce", "widget")
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"octobert.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'octobert' has no attribute {name!r}")
    return getattr(import_module(f"octobert.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]


# In a notebook, importing transformers asks for widgets. Our progress bars are plain text.
warnings.filterwarnings("ignore", "IProgress not found")
