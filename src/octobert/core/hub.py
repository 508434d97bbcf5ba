"""Load models from the Hugging Face hub by name. Code from the hub is never run."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from httpx import HTTPError
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from octobert.core.cache import file_hash
from octobert.core.errors import InputError
from octobert.core.storage import ROOT, read_json

REVISIONS = read_json(ROOT / "params" / "revisions.json", dict[str, str])


class NoChatTemplate(OSError):
    """A model's chat template does not exist, or has not been downloaded yet."""


def revision_of(name: str) -> str | None:
    """Tell two models of one name apart: by a pinned commit, or by a local folder's content."""
    return REVISIONS.get(name) or (file_hash(Path(name)) if Path(name).is_dir() else None)


def from_hub(name: str, load: Callable[[], Any]) -> Any:
    """Load a model or a part of one from the disk, and use the network only if that fails.

    `load` must raise an error if files are missing, since the disk may hold only some of them.
    """
    verbosity, offline = logging.get_verbosity(), constants.HF_HUB_OFFLINE
    logging.set_verbosity_error()  # we drop layers and heads on purpose, and need no warning
    logging.disable_progress_bar()
    try:
        constants.HF_HUB_OFFLINE = True
        with suppress(OSError, ValueError):
            return load()
        constants.HF_HUB_OFFLINE = offline
        return load()
    except (OSError, ValueError, HTTPError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not load {name}: {_advice(name, error)} ({reason})") from error
    finally:
        constants.HF_HUB_OFFLINE = offline
        logging.set_verbosity(verbosity)


def _advice(name: str, error: Exception) -> str:
    """Say why a model did not load, and what to do about it."""
    cause = error.__cause__ or error  # transformers wraps the hub's errors
    if isinstance(error, NoChatTemplate):
        return "only a model with a chat template can be prompted. Try its instruct version."
    if Path(name).is_dir():
        return (
            "this folder does not hold a complete model. It needs the config.json, the weights "
            "and the tokenizer or processor that `save_pretrained` writes."
        )
    if isinstance(error, GatedRepoError) or isinstance(cause, GatedRepoError):
        return (
            f"it is a gated repository. Request access at https://huggingface.co/{name}, "
            "and then log in with `hf auth login`."
        )
    if isinstance(cause, RepositoryNotFoundError | HFValidationError):
        return (
            "it is neither a folder nor a public repository on huggingface.co. Check the name. "
            "If the repository is private, log in with `hf auth login`."
        )
    if not isinstance(error, OSError | HTTPError):
        return "its files are damaged, or transformers does not support this kind of model."
    revision = f" --revision {REVISIONS[name]}" if name in REVISIONS else ""
    return (
        "it is not in the cache, and could not be downloaded from huggingface.co. "
        f"If the name is right, run `hf download {name}{revision}` where there is a network, "
        f"and copy its folder into {constants.HF_HUB_CACHE}."
    )


def from_pretrained(kind: Any, name: str, **options: Any) -> Any:
    """Call `kind.from_pretrained`, at the pinned revision if there is one."""
    return from_hub(name, lambda: kind.from_pretrained(name, **_pinned(name), **options))


def _pinned(name: str) -> dict[str, Any]:
    return {"revision": REVISIONS.get(name), "trust_remote_code": False}


def load_config(name: str) -> Any:
    return from_pretrained(AutoConfig, name)


@cache
def load_tokenizer(name: str) -> Any:
    return from_hub(name, lambda: _complete(AutoTokenizer.from_pretrained(name, **_pinned(name))))


def load_processor(name: str, chat: bool = False) -> Any:
    """Load a model's tokenizer together with its image processor and, with `chat`, its template."""

    from transformers import AutoProcessor  # slow to import, and only released models need it

    def load() -> Any:
        processor = AutoProcessor.from_pretrained(name, **_pinned(name))
        if not hasattr(processor, "tokenizer") or not hasattr(processor, "image_processor"):
            raise OSError("the files of its tokenizer or its image processor are missing")
        if chat and not processor.chat_template:
            raise NoChatTemplate("it has no chat template")
        _complete(processor.tokenizer)
        return processor

    return from_hub(name, load)


def _complete(tokenizer: Any) -> Any:
    """Refuse the tokenizer of special tokens that transformers builds when files are missing."""
    special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
    if len(tokenizer) <= len(special) + 1:  # SentencePiece's always has a token for the space
        raise OSError("the files of its tokenizer are missing")
    return tokenizer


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
            f"such as {missing[0]}. Without them, its answers would be random."
        )
    return model
