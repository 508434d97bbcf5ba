"""Loading encoders from the Hugging Face hub by name. Code from the hub is never run."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from httpx import HTTPError
from huggingface_hub import constants
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from octobert.core.cache import file_hash
from octobert.core.errors import InputError
from octobert.core.storage import ROOT, read_json

REVISIONS = read_json(ROOT / "params" / "revisions.json", dict[str, str])


def revision_of(name: str) -> str | None:
    """Tell two models of one name apart: by a pinned commit, or by a local folder's content."""
    return REVISIONS.get(name) or (file_hash(Path(name)) if Path(name).is_dir() else None)


def from_hub(name: str, load: Callable[[], Any]) -> Any:
    """Load a model or a part of one, quietly. Ask the network only for what the disk lacks."""
    verbosity, offline = logging.get_verbosity(), constants.HF_HUB_OFFLINE
    logging.set_verbosity_error()  # dropping layers and heads is the intent, and needs no report
    logging.disable_progress_bar()
    try:
        constants.HF_HUB_OFFLINE = True
        with suppress(OSError):
            return load()
        constants.HF_HUB_OFFLINE = offline
        return load()
    except (OSError, HTTPError) as error:
        revision = f" --revision {REVISIONS[name]}" if name in REVISIONS else ""
        raise InputError(
            f"Could not load {name}: it is not in the cache, and huggingface.co did not give it. "
            f"If the name is right, run `hf download {name}{revision}` where there is a network, "
            f"and copy its folder into {constants.HF_HUB_CACHE}. "
            f"({str(error).partition(chr(10))[0]})"
        ) from error
    finally:
        constants.HF_HUB_OFFLINE = offline
        logging.set_verbosity(verbosity)


def from_pretrained(kind: Any, name: str, **options: Any) -> Any:
    """Call `kind.from_pretrained`, at the pinned revision if there is one."""
    return from_hub(name, lambda: kind.from_pretrained(name, **_pinned(name), **options))


def _pinned(name: str) -> dict[str, Any]:
    return {"revision": REVISIONS.get(name), "trust_remote_code": False}


def load_config(name: str) -> Any:
    return from_pretrained(AutoConfig, name)


@cache
def load_tokenizer(name: str) -> Any:
    def load() -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, **_pinned(name))
        if len(tokenizer) == len(tokenizer.all_special_ids):  # it builds one even from no files
            raise OSError("its tokenizer's files are missing")
        return tokenizer

    return from_hub(name, load)


def load_transformer(
    name: str,
    pretrained: bool,
    layers: int | None = None,
    kind: Any = AutoModel,
    vocabulary_size: int | None = None,
    **options: Any,
) -> Any:
    """Load a model's first `layers` layers, through one of transformers' `Auto…` classes."""
    config = load_config(name)
    if layers is not None:
        if layers > config.num_hidden_layers:
            raise InputError(f"{name} has {config.num_hidden_layers} layers, not {layers}")
        config.num_hidden_layers = layers
    if vocabulary_size is not None:
        config.vocab_size = vocabulary_size
    options["dtype"] = torch.float32  # whatever it is stored in
    if not pretrained:
        return kind.from_config(config, trust_remote_code=False, **options)
    model, report = from_pretrained(kind, name, config=config, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"{name}: lacks {len(missing)} of the weights that a {type(model).__name__} needs, "
            f"such as {missing[0]}. They would be random."
        )
    return model
