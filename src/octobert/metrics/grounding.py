"""Phrase grounding with one of our models: rank boxes for each phrase of an unmasked caption."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import nms
from tqdm import tqdm

from octobert.core.errors import InputError
from octobert.data.records import Box, Caption, Cloze, enclosing
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Tokeniser
from octobert.metrics.evaluation import prediction_for, run_batches
from octobert.metrics.predictions import Prediction
from octobert.metrics.recall import RANKED_BOXES, Protocol
from octobert.model.additions.box_rules import box_scores
from octobert.model.base import Model, as_corners
from octobert.model.heads import Output

DUPLICATE_IOU = 0.7  # the usual threshold of non-maximum suppression for region proposals
RANKED_PROPOSALS = 100


def ranked_boxes(
    model: Model, output: Output, row: int, positions: Tensor, protocol: Protocol = "any"
) -> list[Box]:
    """Rank the boxes of the phrase at some token positions, from best to worst.

    The model's own answer comes first, and under the protocol `merged` it is merged as the gold
    boxes are. The object queries follow in the order of their scores, or the proposals if the model
    has any. A box that nearly repeats a better one is left out.
    """
    answer = model.boxes_at(output, row, positions)
    if answer is None:
        raise InputError("This model predicts no boxes, so it cannot ground phrases")
    scored = zip(model.scores_at(output, row, positions), answer, strict=True)
    boxes = [box for _, box in sorted(scored, key=lambda pair: -pair[0])]
    if boxes and protocol == "merged":
        boxes = [enclosing(boxes)]
    if output.proposals is None:
        by_score = box_scores(output, row, positions).argsort(descending=True)
        boxes += as_corners(output.boxes[-1, row, by_score])
    else:
        corners, one_object, all_objects = (part[row] for part in output.proposals)
        log_probs = (all_objects if protocol == "merged" else one_object)[positions, :-1]
        by_score = log_probs.mean(dim=0).argsort(descending=True)[:RANKED_PROPOSALS]
        boxes += [tuple(box) for box in corners[by_score].clamp(0, 1).tolist()]
    priority = -torch.arange(len(boxes), dtype=torch.float32)
    kept = nms(torch.tensor(boxes).view(-1, 4), priority, DUPLICATE_IOU)
    return [boxes[index] for index in kept[:RANKED_BOXES]]


def ground_phrases(
    model: Model,
    phrases: Sequence[Cloze],
    features: FeatureCache | None,
    protocol: Protocol = "any",
    batch_size: int = 32,
) -> list[Prediction]:
    """Return each phrase's ranked boxes. All the phrases of a caption share one forward pass."""
    items = Tokeniser(model.settings).clozes(phrases)
    by_caption: dict[Caption, list[int]] = defaultdict(list)
    for index, phrase in enumerate(phrases):
        by_caption[phrase.caption].append(index)
    groups = list(by_caption.values())
    unmasked = [replace(items[first], ids=items[first].example.ids) for first, *_ in groups]
    pictures = [caption.picture for caption in by_caption]

    predictions = {}
    with tqdm(desc="Phrases", total=len(phrases), leave=False, delay=3) as progress:
        for batch, output in run_batches(model, unmasked, pictures, features, batch_size):
            for row, group in enumerate(batch):
                for index in groups[group]:
                    positions = torch.from_numpy(items[index].is_masked.nonzero()[0])
                    boxes = ranked_boxes(model, output, row, positions, protocol)
                    predictions[index] = prediction_for(phrases[index], boxes=boxes)
                    progress.update()
    return [predictions[index] for index in range(len(phrases))]
