"""Loading encoders from the Hugging Face hub by name."""

from typing import Any

from transformers import AutoConfig, AutoModel
from transformers.utils import logging

from octobert.errors import InputError


def load_transformer(name: str, pretrained: bool, layers: int | None = None, **options: Any) -> Any:
    """The model's first `layers` layers. Code from the hub is never run."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # dropping layers and heads is the intent, and needs no report
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if layers is not None:
            if layers > config.num_hidden_layers:
                raise InputError(f"{name} has {config.num_hidden_layers} layers, not {layers}")
            config.num_hidden_layers = layers
        if not pretrained:
            return AutoModel.from_config(config, trust_remote_code=False, **options)
        return AutoModel.from_pretrained(name, config=config, trust_remote_code=False, **options)
    except OSError as error:
        raise InputError(f"Could not load {name} from huggingface.co: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
