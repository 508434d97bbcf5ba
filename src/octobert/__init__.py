"""A companion to World-to-Words: the GOVA task, the OctoBERT model and their metrics.

`docs/api.md` describes the names below.
"""

import ast
import warnings
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0.dev0"

# Editors and type checkers follow these imports. At run time each one waits until its name is first
# used, so that `--help`, or scoring a file of predictions, does not take seconds to load torch.
if TYPE_CHECKING:
    from octobert import benchmark, finetune, learn, predict, record, reproduce, trials, widget
    from octobert.checkpoints.architectures import register_model
    from octobert.checkpoints.loading import load_model, save_model
    from octobert.core.errors import InputError, OctobertError, TrainingError
    from octobert.data.benchmarks import load_benchmark
    from octobert.data.readers.corpus import read_corpus
    from octobert.data.readers.lines import write_lines
    from octobert.data.readers.profiles import load_profile
    from octobert.few_shot.lessons import Lesson, first_pairs, teach
    from octobert.few_shot.rows import Method
    from octobert.metrics.intervals import estimate
    from octobert.metrics.outcomes import read_outcomes
    from octobert.metrics.predictions import Prediction, read_predictions, write_predictions
    from octobert.metrics.scores import score, score_differences, score_intervals, score_words
    from octobert.model.octobert import OctoBERT
    from octobert.pipeline.few_shot_learner import FewShotLearner
    from octobert.pipeline.study import Study

_MODULE_OF = {
    alias.name: str(statement.module)
    for statement in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith(__name__)
    for alias in statement.names
}
__all__ = ["__version__", *(name for name, module in _MODULE_OF.items() if module != __name__)]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULE_OF[name] == __name__:
        return import_module(f"{__name__}.{name}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return ["__version__", *_MODULE_OF]


# In a notebook, importing transformers asks for widgets. Our progress bars are plain text.
warnings.filterwarnings("ignore", "IProgress not found")
