"""The model class for each value of `model.architecture`, including those that users register."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from uuid import uuid4

from torch import Tensor

from octobert.baselines.recogniser import Recogniser
from octobert.baselines.word_models import FusionBERT, LanguageModel
from octobert.core.code_hash import CodeHashes, notebook_code, user_code
from octobert.core.errors import InputError
from octobert.core.settings import ARCHITECTURES, REGISTERED, ModelSettings
from octobert.model.base import Model
from octobert.model.octobert import OctoBERT

BUILT_IN_CLASSES = {
    "octobert": OctoBERT,
    "fusion": FusionBERT,
    "text": FusionBERT,
    "regions": Recogniser,
    "language": LanguageModel,
}
_REGISTERED_CODE: dict[str, Callable[[], CodeHashes]] = {}


def register_model(name: str, kind: type[Model]) -> None:
    """Let the setting `model.architecture` name a class of your own.

    Args:
        name: The value of `model.architecture` that selects the class. A model file stores only
            this name, so register the class again before you load such a file.
        kind: A class that is constructed as `OctoBERT` is, usually a subclass of it.
    """
    if name in ARCHITECTURES:
        raise InputError(f"The architecture {name} is built in. Give yours another name.")
    REGISTERED[name] = kind
    _REGISTERED_CODE[name] = _code_behind(kind, inspect.stack(0)[1].frame)


def _code_behind(kind: type, caller: FrameType) -> Callable[[], CodeHashes]:
    """Return a function that hashes the file or the notebook in which a class was registered."""
    if isinstance(history := caller.f_globals.get("In"), list):  # the cells that IPython has run
        count = len(history)
        return lambda: notebook_code(history[:count], history[count:])

    paths = [Path(caller.f_code.co_filename)]
    if defining_file := getattr(sys.modules.get(kind.__module__), "__file__", None):
        paths.append(Path(defining_file))
    if all(path.is_file() for path in paths):
        hashes = user_code((path.name, path.read_bytes()) for path in paths)
    else:  # it was typed at a prompt, so no stored run can be known to match it
        hashes = {f"the class {kind.__name__}": uuid4().hex}
    return lambda: hashes


def registered_code(settings: ModelSettings) -> CodeHashes:
    """Hash the user's code behind a registered architecture. A built-in one has none."""
    return _REGISTERED_CODE.get(settings.architecture, dict)()


def build_model(settings: ModelSettings, vocabulary: Tensor | None = None) -> Model:
    """Build an untrained model that predicts the token ids in `vocabulary`, or else all tokens."""
    return (BUILT_IN_CLASSES | REGISTERED)[settings.architecture](settings, vocabulary)
