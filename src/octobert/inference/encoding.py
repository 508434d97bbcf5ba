"""Read a model's hidden states for one image and caption, through forward hooks."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from octobert.data.records import Caption, Cloze, Picture
from octobert.inference.predictor import NO_PICTURE, Predictor
from octobert.inference.taught import meanings_among
from octobert.model.additions.proposals import patch_probabilities


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model's representation of one image and caption, as CPU tensors with no padding.

    Attributes:
        tokens: The text of each token, from `<s>` to `</s>`, without its leading space.
        token_states: (tokens, width), the text decoder's output, from which words are predicted.
        object_states: (objects, width), the object decoder's output, one row for each query.
        boxes: (objects, 4), each object's x0, y0, x1, y1 in the pixels of the upright image.
        attention: (tokens, grid height, grid width), each token's attention over the image
            patches. Each map sums to 1.
    """

    tokens: list[str]
    token_states: Tensor = field(repr=False)
    object_states: Tensor = field(repr=False)
    boxes: Tensor = field(repr=False)
    attention: Tensor = field(repr=False)


def encode_pair(predictor: Predictor, picture: Picture, text: str) -> Encoding:
    model: Any = predictor.model
    self_attention = model.cross_encoder[-1].self_attention
    watched = {
        "tokens": model.text_norm,
        "objects": model.object_decoder.norm,  # its last call is for the last layer
        "queries": self_attention.query,
        "keys": self_attention.key,
    }
    seen: dict[nn.Module, Tensor] = {}
    item = predictor.unmasked(Cloze(Caption(picture, text, ()), 0, 0, ()))
    with ExitStack() as hooks:
        for module in watched.values():
            hook = module.register_forward_hook(lambda own, _, out: seen.update({own: out}))
            hooks.enter_context(hook)
        output = predictor.run([item], reuse=False)
    states = {name: seen[module][0].float().cpu() for name, module in watched.items()}

    rows, columns, _ = predictor.features(picture).shape
    if output.covers is None:
        rows, columns = (math.ceil(side / model.settings.stack) for side in (rows, columns))
    if output.covers is not None:
        attention = output.covers.of_tokens[0].exp()
    elif output.proposals is not None:
        attention = patch_probabilities(output.proposals.all_objects[0])
    else:
        queries, keys = states["queries"][-len(item.ids) :], states["keys"][: rows * columns]
        attention = _mean_attention(queries, keys, model.settings.heads)
    boxes = box_convert(output.boxes[-1, 0], "cxcywh", "xyxy").clamp(0, 1)
    size = torch.nan if picture is NO_PICTURE else torch.tensor([picture.width, picture.height] * 2)
    return Encoding(
        tokens=[_text_of(token, predictor) for token in item.ids.tolist()],
        token_states=states["tokens"],
        object_states=states["objects"],
        boxes=boxes * size,
        attention=attention.unflatten(1, (rows, columns)),
    )


def _text_of(token: int, predictor: Predictor) -> str:
    taught = meanings_among([token], predictor.meanings)
    return taught[0].word if taught else predictor.tokeniser.decode([token])[0]


def _mean_attention(queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """Compute (tokens, patches) attention over the image alone, averaged over the heads."""
    queries, keys = (part.unflatten(1, (heads, -1)).transpose(0, 1) for part in (queries, keys))
    return (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(dim=-1).mean(dim=0)
