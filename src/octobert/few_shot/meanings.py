"""Give taught words a meaning as input, so that they can be found in new images.

Both parts are averages over a word's examples, so they need no gradient step. docs/words.md
describes them. Shapes: S examples, F image features, C channels.
"""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert

from octobert.core.settings import BackboneSettings
from octobert.core.storage import PACKAGE, validated
from octobert.data.records import Box
from octobert.few_shot.rows import KNOWN, known_words
from octobert.inputs.pixels import WHOLE_IMAGE
from octobert.inputs.tokens import Tokeniser
from octobert.model.additions.taught_words import Meaning, TeachableHead, teachable_head
from octobert.model.base import Model
from octobert.model.files import read_tensors
from octobert.model.image_encoder import patch_boxes

# The mean and covariance of a backbone's features. tests/taught_words_check.py writes the file.
BACKGROUND = PACKAGE / "shipped" / "background.safetensors"
SPREAD = 0.25  # the standard deviation of the pooling window, relative to its box


def pool_referent(features: Tensor, boxes: Sequence[Box] | None) -> Tensor:
    """Average (rows, columns, C) features under a Gaussian window on each predicted box."""
    rows, columns, _ = features.shape
    grid = patch_boxes(rows, columns)[None]  # (1, F, 4)
    windows = box_convert(torch.tensor(boxes or [WHOLE_IMAGE]).float(), "xyxy", "cxcywh")[:, None]
    offsets = (grid[..., :2] - windows[..., :2]) / (SPREAD * (grid[..., 2:] + windows[..., 2:]))
    weights = (-offsets.square().sum(dim=-1) / 2).softmax(dim=-1).mean(dim=0)
    return weights @ features.flatten(0, 1).float().cpu()


@torch.no_grad()
def with_meanings(model: Model, referents: Mapping[str, Tensor]) -> Model:
    """Return a model that understands some words that `with_words` has just taught it.

    `referents` holds each word's (S, C) `pool_referent` vectors, which join any earlier ones. A
    word that the model knows from pre-training keeps the meaning that it has.
    """
    head = teachable_head(model)
    assert head.taught is not None
    meanings = {meaning.word: meaning for meaning in head.meanings}
    places = {word.lower(): place for place, word in enumerate(head.taught.words)}
    for typed, pooled in referents.items():
        place = places[typed.lower()]
        word = head.taught.words[place]
        if _is_known(model, word):
            continue
        earlier = meanings[word].referents.cpu() if word in meanings else pooled
        pooled = torch.cat([earlier, pooled]).unique(dim=0)
        embedding = input_embedding(model, head.taught.states[head.taught.owners == place])
        weight, bias = fit_detector(pooled.mean(dim=0), model.settings.backbone)
        meanings[word] = Meaning(word, embedding, pooled, weight, bias)
    learned = model.clone(share_trained=True)
    head, in_order = teachable_head(learned), [meanings[word] for word in sorted(meanings)]
    learned.word_head = TeachableHead(learned, head.experience, head.taught, in_order)
    return learned.to(model.device)


def input_embedding(model: Model, states: Tensor) -> Tensor:
    """Mix the input embeddings of the known words that the model predicts in the new word's place.

    Averaging the logits, and not the probabilities, favours the words that fit every example.
    """
    head, encoder, known = model.word_head, model.text_encoder, known_words(model)
    logits = head.output(states[:, : head.output.in_features]).mean(dim=0)
    table = encoder.roberta.get_input_embeddings().weight
    return logits[known].softmax(dim=0) @ table[encoder.row_of[head.vocabulary[known]]]


def background_statistics(backbone: BackboneSettings) -> tuple[Tensor, Tensor] | None:
    """Return the mean and covariance of a backbone's features, if the package has them."""
    background, metadata = read_tensors(BACKGROUND)
    last_layer = backbone.model_copy(update={"earlier_layer": None})
    if validated(BackboneSettings, metadata["backbone"], str(BACKGROUND)) != last_layer:
        return None
    return background["mean"].float(), background["covariance"].float()


def fit_detector(referent: Tensor, backbone: BackboneSettings) -> tuple[Tensor, Tensor]:
    """Separate a (C,) mean feature from photographs in general, by linear discriminant analysis.

    The weight and bias give scores of mean 0 and variance 1 on such photographs. Both are zero for
    a backbone whose statistics we do not have, as the examples alone are a poor substitute. The
    channels of a backbone's `earlier_layer` come last, and are not used.
    """
    if (statistics := background_statistics(backbone)) is None:
        return torch.zeros_like(referent), torch.zeros(())
    mean, covariance = statistics
    shrunk = covariance + covariance.diagonal().mean() * torch.eye(len(mean))
    weight = torch.linalg.solve(shrunk, referent[: len(mean)] - mean)
    weight = weight / (weight @ covariance @ weight).sqrt()
    return F.pad(weight, (0, len(referent) - len(mean))), -weight @ mean


def _is_known(model: Model, word: str) -> bool:
    head, ids = teachable_head(model), Tokeniser(model.settings).word_ids(word)
    rows = head.row_of[ids]
    is_whole = len(ids) == 1 or word in (model.words or ())
    return is_whole and bool(((rows >= 0) & (head.experience.counts[rows] >= KNOWN)).all())
