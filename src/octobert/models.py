"""Finding a model by path or by hub name."""

import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from torch import Tensor

from octobert.baselines.recogniser import Recogniser
from octobert.baselines.word_models import FusionBERT, LanguageModel
from octobert.errors import InputError
from octobert.model.authors import read_authors_model
from octobert.model.base import Model
from octobert.model.files import MODEL_FILE, read_model
from octobert.model.octobert import OctoBERT
from octobert.settings import ARCHITECTURES, REGISTERED, ModelSettings

SHIPPED = Path(__file__).parent / "shipped" / MODEL_FILE
AUTHORS_FILE = "plain_model.pth"
HUB_NAME = re.compile(r"(\w[\w-]*/\w[\w.-]*)(?:/(.+))?")
PICKLES = (".pth", ".pt")


def locate_model(source: str | Path) -> Path:
    """A file, a run's folder, `OWNER/REPO` (its `plain_model.pth`) or `OWNER/REPO/FILE`."""
    path = Path(source).expanduser()
    if path.is_dir():
        if not (path / MODEL_FILE).exists():
            raise InputError(f"{path}: holds no {MODEL_FILE}. Has its training finished?")
        return path / MODEL_FILE
    if path.exists():
        return path
    named = HUB_NAME.fullmatch(str(source))
    # A mistyped local path must not be sent to the hub.
    if not named or Path(path.parts[0]).exists() or named[1].endswith((*PICKLES, ".safetensors")):
        raise InputError(f"{source}: no such file")
    repository, file = named[1], named[2] or AUTHORS_FILE
    try:
        return Path(hf_hub_download(repository, file))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{source}: no such file, and huggingface.co/{repository} did not give {file}"
        ) from error


def load_model(source: str | Path = SHIPPED) -> Model:
    """One of our models or checkpoints, or the authors', in evaluation mode.

    The default ships with the package: OctoBERT as the profile `flickr-cpu` trains it.
    """
    path = locate_model(source)
    return read_authors_model(path) if path.suffix.lower() in PICKLES else read_model(path)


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
