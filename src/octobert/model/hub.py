"""Loading encoders from the Hugging Face hub by name. Code from the hub is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from httpx import HTTPError
from huggingface_hub import constants
from transformers import AutoConfig, AutoModel
from transformers.utils import logging

from octobert.errors import InputError


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Load quietly: dropping layers and heads is the intent, and needs no report."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, HTTPError) as error:
        raise InputError(
            f"Could not load {name}: it is not in the cache, and huggingface.co did not give it. "
            f"If the name is right, run `hf download {name}` where there is a network, and copy "
            f"its folder into {constants.HF_HUB_CACHE}. ({str(error).partition(chr(10))[0]})"
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def load_config(name: str) -> Any:
    with fetching(name):
        return AutoConfig.from_pretrained(name, trust_remote_code=False)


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
        if not pretrained:
            return kind.from_config(config, trust_remote_code=False, **options)
        return kind.from_pretrained(name, config=config, trust_remote_code=False, **options)
