"""Models on disk: safetensors files with a format version, which hold data and never code."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from octobert.cache import file_version
from octobert.errors import InputError
from octobert.few_shot.head import LanguagePrior, ReplayStates, Taught
from octobert.model.backbone import IMAGENET, pixel_statistics
from octobert.model.base import Model
from octobert.settings import ModelSettings
from octobert.storage import atomic, validated

# Format 1 lacks a word head's experience and taught words. Formats 1 and 2 gave every backbone
# ImageNet's pixel statistics.
FORMAT = 3
MODEL_FILE = "model.safetensors"


def write_tensors(path: str | Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # safetensors' own writer would make the file private, whatever the umask.
    with atomic(path) as scratch:
        scratch.write_bytes(save(on_host, {"octobert": json.dumps({"format": FORMAT, **metadata})}))


def read_tensors(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {}).get("octobert", "{}"))
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a safetensors file ({error})") from error
    if "format" not in metadata:
        raise InputError(f"{path}: is not a model or checkpoint of this package")
    if metadata["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path}: has format {metadata['format']}, and we read 1 to {FORMAT}")
    return tensors, metadata


def weights_key(path: Path) -> str:
    """A name for a model file's weights. The states that `learn` stores are no part of it."""
    return _weights_key(path, file_version(path))


@cache
def _weights_key(path: Path, version: tuple[int, ...]) -> str:
    tensors, _ = read_tensors(path)
    own = {name: t for name, t in tensors.items() if not name.startswith("word_head.experience.")}
    return hashlib.sha256(save(own)).hexdigest()[:12]


def own_weights(model: Model) -> dict[str, Tensor]:
    """The model's tensors, without the frozen encoders that the hub supplies by name."""
    from_hub = []
    if model.settings.backbone.pretrained:
        from_hub.append("image_encoder.backbone.")
    if model.settings.text.pretrained:
        from_hub.append("text_encoder.roberta.")
    # A tied tensor is kept once, under its first name.
    names = {tensor: name for name, tensor in reversed(model.state_dict(keep_vars=True).items())}
    return {
        name: tensor.detach()
        for tensor, name in names.items()
        if tensor.requires_grad or not name.startswith(tuple(from_hub))
    }


def restore_weights(model: Model, tensors: dict[str, Tensor], source: Path) -> None:
    expected = own_weights(model)
    for name, tensor in expected.items():
        if name not in tensors or tensors[name].shape != tensor.shape:
            raise InputError(f"{source}: lacks a tensor {name} of shape {list(tensor.shape)}")
    model.load_state_dict({name: tensors[name] for name in expected}, strict=False)


def save_model(model: Model, path: str | Path) -> None:
    head = model.word_head
    reader = None if head.experience is None else head.experience.reader
    metadata = {
        "model": model.settings.model_dump(),
        "taught": [*head.taught_rows],
        "reader": reader,
    }
    write_tensors(Path(path), own_weights(model), metadata)


def read_model(path: str | Path) -> Model:
    """The model of a model file or a checkpoint, in evaluation mode."""
    tensors, metadata = read_tensors(path := Path(path))
    settings = validated(ModelSettings, metadata.get("model"), str(path))
    if metadata["format"] < 3 and settings.sees and pixel_statistics(settings.backbone) != IMAGENET:
        backbone = settings.backbone.model_copy(update={"imagenet_statistics": True})
        settings = settings.model_copy(update={"backbone": backbone})
    from octobert.models import build_model

    model = build_model(settings, tensors.get("word_head.vocabulary"))
    restore_weights(model, tensors, path)

    def part(prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

    try:
        if reader := metadata.get("reader"):
            model.word_head.experience = ReplayStates(
                LanguagePrior(*reader), **part("word_head.experience.")
            )
        if words := metadata.get("taught"):
            model.word_head.taught = Taught(words, **part("word_head.taught."))
    except TypeError as error:
        raise InputError(f"{path}: its taught words are incomplete ({error})") from error
    return model.eval()
