"""Encoders of the real ones' sizes with random weights, for a machine that has no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, RobertaTokenizer
from transformers.utils.logging import disable_progress_bar

from octobert.core.hub import load_config
from octobert.core.settings import ModelSettings

ROBERTA = {"model_type": "roberta", "max_position_embeddings": 514, "type_vocab_size": 1}
# How the profiles' models differ from transformers' defaults. Any other's are read from the hub.
SIZES: dict[str, dict[str, Any]] = {
    "FacebookAI/roberta-base": ROBERTA,
    "distilbert/distilroberta-base": ROBERTA,
    "facebook/dinov2-small": {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6},
    "facebook/dinov2-base": {"model_type": "dinov2"},
}


def random_encoders(settings: ModelSettings, texts: Sequence[str], folder: Path) -> dict[str, Any]:
    """Write random encoders into `folder`, and return the overrides that make a model use them.

    The tokenizer learns its pieces from the `texts`, and is filled up to the real one's size.
    """
    config = _config(settings.text.name)
    config.num_hidden_layers = max(settings.text.layers, 1)
    disable_progress_bar()
    tokenizer = RobertaTokenizer().train_new_from_iterator(
        texts, config.vocab_size, show_progress=False
    )
    tokenizer.add_tokens([f"<unused{n}>" for n in range(len(tokenizer), config.vocab_size)])
    config.pad_token_id = tokenizer.pad_token_id
    tokenizer.save_pretrained(folder / "text")
    AutoModelForMaskedLM.from_config(config).save_pretrained(folder / "text")
    backbone: dict[str, Any] = {"pretrained": False}
    if not settings.backbone.name.startswith("timm/"):
        AutoModel.from_config(_config(settings.backbone.name)).save_pretrained(folder / "image")
        backbone = {"name": str(folder / "image")}
    return {"model": {"text": {"name": str(folder / "text")}, "backbone": backbone}}


def _config(name: str) -> Any:
    return AutoConfig.for_model(**SIZES[name]) if name in SIZES else load_config(name)
