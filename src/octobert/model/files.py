"""Weights on disk: safetensors files with a format version, which hold data and never code."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from octobert.core.errors import InputError
from octobert.core.storage import atomic
from octobert.model.base import Model

# Format 1 lacks what `learn` stores. Formats 1 and 2 gave every backbone ImageNet's statistics.
FORMAT = 3
MODEL_FILE = "model.safetensors"


def write_tensors(path: str | Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    """Write tensors and JSON metadata as one file, which appears whole or not at all."""
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # safetensors' own writer would make the file private, whatever the umask.
    with atomic(path) as scratch:
        scratch.write_bytes(save(on_host, {"octobert": json.dumps({"format": FORMAT, **metadata})}))


def read_tensors(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors and metadata of a file that `write_tensors` wrote, in any release."""
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {}).get("octobert", "{}"))
            names = file.keys()
            # Copies, because Windows cannot replace a file while a tensor still maps it.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a safetensors file ({error})") from error
    if "format" not in metadata:
        raise InputError(f"{path}: is not a model or checkpoint of this package")
    if metadata["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path}: has format {metadata['format']}, and we read 1 to {FORMAT}")
    return tensors, metadata


def write_model(model: Model, path: str | Path, more: dict[str, Tensor], **metadata: Any) -> None:
    """Write a model's weights, settings and words, with any `more` tensors and metadata."""
    words = None if model.words is None else sorted(model.words)
    metadata |= {"model": model.settings.model_dump(), "words": words}
    write_tensors(path, saved_weights(model) | more, metadata)


def saved_weights(model: Model) -> dict[str, Tensor]:
    """Return the model's tensors, without the frozen encoders that the hub supplies by name."""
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
    """Load the tensors that `saved_weights` lists. `source` names their file in an error."""
    expected = saved_weights(model)
    for name, tensor in expected.items():
        if name not in tensors or tensors[name].shape != tensor.shape:
            raise InputError(f"{source}: lacks a tensor {name} of shape {list(tensor.shape)}")
    model.load_state_dict({name: tensors[name] for name in expected}, strict=False)
