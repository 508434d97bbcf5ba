"""From settings to a new model."""

from torch import Tensor

from octobert.model.base import Model
from octobert.model.baselines.fusion import FusionBERT
from octobert.model.baselines.language import LanguageModel
from octobert.model.baselines.recogniser import Recogniser
from octobert.model.octobert import OctoBERT
from octobert.settings import ModelSettings


def build_model(settings: ModelSettings, vocabulary: Tensor | None = None) -> Model:
    """`vocabulary` lists the token ids that the word head can predict; by default, all."""
    if settings.architecture == "language":
        return LanguageModel(settings)
    kinds = {"octobert": OctoBERT, "fusion": FusionBERT, "text": FusionBERT, "regions": Recogniser}
    return kinds[settings.architecture](settings, vocabulary)
