"""From settings to a new model."""

from torch import Tensor

from octobert.errors import InputError
from octobert.model.base import Model
from octobert.model.baselines.fusion import FusionBERT
from octobert.model.baselines.language import LanguageModel
from octobert.model.baselines.recogniser import Recogniser
from octobert.model.octobert import OctoBERT
from octobert.settings import ARCHITECTURES, REGISTERED, ModelSettings


def register_model(name: str, kind: type[Model]) -> None:
    """Let `model.architecture` name a class of one's own, which is built as `OctoBERT` is."""
    if name in ARCHITECTURES:
        raise InputError(f"The architecture {name} is built in. Give yours another name.")
    REGISTERED[name] = kind


def build_model(settings: ModelSettings, vocabulary: Tensor | None = None) -> Model:
    """`vocabulary` lists the token ids that the word head can predict; by default, all."""
    if settings.architecture == "language":
        return LanguageModel(settings)
    kinds = {"octobert": OctoBERT, "fusion": FusionBERT, "text": FusionBERT, "regions": Recogniser}
    return (kinds | REGISTERED)[settings.architecture](settings, vocabulary)
