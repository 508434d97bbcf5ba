"""Saving and loading a model of any architecture."""

import hashlib
import re
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.torch import save
from torch import Tensor

from octobert.checkpoints.architectures import build_model
from octobert.checkpoints.authors import read_authors_model
from octobert.core.cache import file_version
from octobert.core.errors import InputError
from octobert.core.hub import from_hub
from octobert.core.settings import ModelSettings
from octobert.core.storage import PACKAGE, validated
from octobert.inputs.backbone import IMAGENET, pixel_statistics
from octobert.model.additions.taught_words import (
    LanguagePrior,
    Meaning,
    ReplayStates,
    TaughtWords,
    TeachableHead,
    meanings_of,
)
from octobert.model.base import Model
from octobert.model.files import MODEL_FILE, read_tensors, restore_weights, write_model

SHIPPED = PACKAGE / "shipped" / MODEL_FILE
AUTHORS_FILE = "plain_model.pth"
HUB_NAME = re.compile(r"(\w[\w-]*/\w[\w.-]*)(?:/(.+))?")
PICKLES = (".pth", ".pt")
REPLAY, TAUGHT = "word_head.experience.", "word_head.taught."  # the tensors that `learn` stores
MEANINGS = "word_head.meanings."


def save_model(model: Model, path: str | Path) -> None:
    """Write a model to a safetensors file, with any words that it has been taught.

    Args:
        model: Any model of this package. Frozen pre-trained encoders are stored by name only.
        path: The file to write. An existing file is replaced.
    """
    head = model.word_head
    prior = head.experience.language_prior if isinstance(head, TeachableHead) else None
    meanings = [meaning.word for meaning in meanings_of(model)]
    write_model(model, path, {}, taught=[*head.word_rows], reader=prior, meanings=meanings)


def load_model(source: str | Path = SHIPPED) -> Model:
    """Load one of our models or checkpoints, or the authors' checkpoint. No code in it is run.

    Args:
        source: A model file, a checkpoint, a run's folder, or a name on the Hugging Face hub
            (`OWNER/REPO` or `OWNER/REPO/FILE`). The default is the model that ships with the
            package, which is OctoBERT as the profile `shipped` trains it.

    Returns:
        The model, on the CPU and in evaluation mode.
    """
    path = locate_model(source)
    if path.suffix.lower() in PICKLES:
        return read_authors_model(path)
    tensors, metadata = read_tensors(path)
    settings = validated(ModelSettings, metadata.get("model"), str(path))
    if metadata["format"] < 3 and settings.sees and pixel_statistics(settings.backbone) != IMAGENET:
        backbone = settings.backbone.model_copy(update={"imagenet_statistics": True})
        settings = settings.model_copy(update={"backbone": backbone})
    model = build_model(settings, tensors.get("word_head.vocabulary"))
    restore_weights(model, tensors, path)
    model.words = frozenset(metadata.get("words") or ()) or None

    def part(prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

    if prior := metadata.get("reader"):
        try:
            replay, words = ReplayStates(LanguagePrior(*prior), **part(REPLAY)), metadata["taught"]
            taught = TaughtWords(words, **part(TAUGHT)) if words else None
            meanings = [
                Meaning(word, **part(f"{MEANINGS}{number}."))
                for number, word in enumerate(metadata.get("meanings", ()))
            ]
        except (TypeError, KeyError) as error:
            raise InputError(f"{path}: its taught words are incomplete ({error})") from error
        model.word_head = TeachableHead(model, replay, taught, meanings)
    return model.eval()


def locate_model(source: str | Path) -> Path:
    """Find a file, a run's folder, `OWNER/REPO` (its `plain_model.pth`) or `OWNER/REPO/FILE`."""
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
        return Path(from_hub(repository, lambda: hf_hub_download(repository, file)))
    except (InputError, ValueError) as error:
        raise InputError(
            f"{source}: no such file, and huggingface.co/{repository} did not give {file}. "
            "If that repository is gated or private, get access and log in with `hf auth login`."
        ) from error


def weights_hash(path: Path) -> str:
    """Hash a model file's weights. The hidden states that `learn` stores are left out."""
    return _weights_hash(path, file_version(path))


@cache
def _weights_hash(path: Path, version: tuple[int, ...]) -> str:
    weights = {name: t for name, t in read_tensors(path)[0].items() if not name.startswith(REPLAY)}
    return tensors_hash(weights)


def tensors_hash(tensors: dict[str, Tensor]) -> str:
    on_host = {name: tensor.cpu() for name, tensor in tensors.items()}
    return hashlib.sha256(save(on_host)).hexdigest()[:12]
