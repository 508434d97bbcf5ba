"""Produce-and-Localize with released models: ViLT names the word, and Grounding DINO finds it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor, ViltForMaskedLM

from octobert.data.photographs import open_image
from octobert.data.records import Cloze
from octobert.errors import InputError
from octobert.hub import from_pretrained, load_config, load_transformer
from octobert.metrics.evaluation import prediction_for, word_outcome
from octobert.metrics.predictions import Prediction
from octobert.model.base import as_corners

KINDS = {"vilt": ViltForMaskedLM, "grounding-dino": AutoModelForZeroShotObjectDetection}
BOX_THRESHOLD = 0.35  # Grounding DINO's usual one


def check_released(name: str, kind: str) -> None:
    if (found := load_config(name).model_type) != kind:
        raise InputError(f"{name} is a {found} model, and this baseline takes a {kind}")


@torch.no_grad()
def vilt_words(name: str, tests: Sequence[Cloze], device: torch.device) -> list[Prediction]:
    """Ask ViLT for each test's word, over its own vocabulary."""
    model, processor = _load(name, "vilt", device)
    tokenizer, predictions = processor.tokenizer, []
    for test in tqdm(tests, name, leave=False):
        ids, hidden = _tokens(tokenizer, test, model.config.max_position_embeddings)
        torch.manual_seed(0)  # it shuffles the patches, even in evaluation
        masked = ids.masked_fill(hidden, tokenizer.mask_token_id)
        logits = model(masked[None].to(device), **_pixels(processor, test, device)).logits
        log_probs = logits[0].cpu()[hidden].log_softmax(dim=-1)
        guess = tokenizer.decode(log_probs.argmax(dim=-1)).removeprefix("##")
        predictions.append(prediction_for(test, *word_outcome(log_probs, ids[hidden]), None, guess))
    return predictions


@torch.no_grad()
def dino_boxes(name: str, tests: Sequence[Cloze], device: torch.device) -> list[Prediction]:
    """Ask Grounding DINO for each word's confident boxes, or else its best. It may be `<mask>`."""
    model, processor = _load(name, "grounding-dino", device)
    tokenizer, predictions = processor.tokenizer, []
    for test in tqdm(tests, name, leave=False):
        shown = test.filled(tokenizer.mask_token) if test.word == "<mask>" else test
        ids, word = _tokens(tokenizer, shown, model.config.max_text_len, full_stop=True)
        found = model(input_ids=ids[None].to(device), **_pixels(processor, test, device))
        scores = found.logits[0, :, : len(ids)].cpu()[:, word].sigmoid().amax(dim=-1)
        boxes = found.pred_boxes[0].cpu()[scores >= scores.max().clamp(max=BOX_THRESHOLD)]
        predictions.append(prediction_for(test, boxes=as_corners(boxes)))
    return predictions


def _load(name: str, kind: str, device: torch.device) -> tuple[Any, Any]:
    check_released(name, kind)
    model = load_transformer(name, True, kind=KINDS[kind]).to(device).eval()
    return model, from_pretrained(AutoProcessor, name)


def _pixels(processor: Any, test: Cloze, device: torch.device) -> Any:
    image = open_image(test.picture.path).resize((test.picture.width, test.picture.height))
    return processor.image_processor(image, return_tensors="pt").to(device)


def _tokens(
    tokenizer: Any, test: Cloze, limit: int, full_stop: bool = False
) -> tuple[Tensor, Tensor]:
    """Tokenise a caption, and mark the word's tokens. A long one is cut around the word.

    Grounding DINO needs a `full_stop`: it lets tokens attend only within a finished sentence.
    """
    text = test.caption.text
    parts = text[: test.start], test.word, text[test.end :]
    before, word, after = (tokenizer(p, add_special_tokens=False).input_ids for p in parts)
    word = word or [tokenizer.unk_token_id]
    stop = [tokenizer.convert_tokens_to_ids(".")] * full_stop
    after = after[:-1] if stop and after[-1:] == stop else after
    while len(before) + len(word) + len(after) + len(stop) + 2 > limit and (before or after):
        before, after = (before[1:], after) if len(before) > len(after) else (before, after[:-1])
    ids = torch.tensor(
        [tokenizer.cls_token_id, *before, *word, *after, *stop, tokenizer.sep_token_id]
    )
    is_word = torch.zeros_like(ids, dtype=torch.bool)
    is_word[1 + len(before) : 1 + len(before) + len(word)] = True
    return ids, is_word
