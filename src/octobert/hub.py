"""Loading encoders from the Hugging Face hub by name. Code from the hub is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from httpx import HTTPError
from huggingface_hub import constants
from transformers import AutoConfig, AutoModel
from transformers.image_processing_base import ImageProcessingMixin
from transformers.utils import logging

from octobert.cache import file_hash
from octobert.errors import InputError
from octobert.storage import ROOT, read_json

REVISIONS = read_json(ROOT / "params" / "revisions.json", dict[str, str])


def pinned(name: str) -> dict[str, Any]:
    """The arguments with which every part of a model is loaded."""
    return {"revision": REVISIONS.get(name), "trust_remote_code": False}


def revision_of(name: str) -> str | None:
    """What tells two models of one name apart: a pinned commit, or a local folder's content."""
    return REVISIONS.get(name) or (file_hash(Path(name)) if Path(name).is_dir() else None)


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Load quietly: dropping layers and heads is the intent, and needs no report."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, HTTPError) as error:
        revision = f" --revision {REVISIONS[name]}" if name in REVISIONS else ""
        raise InputError(
            f"Could not load {name}: it is not in the cache, and huggingface.co did not give it. "
            f"If the name is right, run `hf download {name}{revision}` where there is a network, "
            f"and copy its folder into {constants.HF_HUB_CACHE}. "
            f"({str(error).partition(chr(10))[0]})"
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def load_config(name: str) -> Any:
    with fetching(name):
        return AutoConfig.from_pretrained(name, **pinned(name))


def load_preprocessor(name: str) -> dict[str, Any]:
    """How an image model wants its pixels. A local folder may leave that out."""
    if Path(name).is_dir() and not any(Path(name).glob("*processor_config.json")):
        return {}
    with fetching(name):
        return ImageProcessingMixin.get_image_processor_dict(name, revision=REVISIONS.get(name))[0]


def load_transformer(
    name: str,
    pretrained: bool,
    layers: int | None = None,
    kind: Any = AutoModel,
    vocabulary_size: int | None = None,
    **options: Any,
) -> Any:
    """The model's first `layers` layers, as one of transformers' `Auto…` classes builds it."""
    config = load_config(name)
    if layers is not None:
        if layers > config.num_hidden_layers:
            raise InputError(f"{name} has {config.num_hidden_layers} layers, not {layers}")
        config.num_hidden_layers = layers
    if vocabulary_size is not None:
        config.vocab_size = vocabulary_size
    with fetching(name):
        options["dtype"] = torch.float32  # whatever it is stored in
        if not pretrained:
            return kind.from_config(config, trust_remote_code=False, **options)
        model, report = kind.from_pretrained(
            name, config=config, output_loading_info=True, **pinned(name), **options
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"{name}: lacks {len(missing)} of the weights that a {type(model).__name__} needs, "
            f"such as {missing[0]}. They would be random."
        )
    return model
