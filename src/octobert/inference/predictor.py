"""Run a model on single questions.

A forward pass never mixes two questions, so an answer does not depend on what else was asked,
even in its last digit. The slow frozen encoders' states are reused between questions instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from octobert.core.errors import InputError
from octobert.core.precision import fast_products
from octobert.data.photographs import Photograph
from octobert.data.readers.trials import Question
from octobert.data.records import GAP, Box, Cloze, Picture
from octobert.data.spelling import find_uses, normalise_caption
from octobert.inference.answers import Answer
from octobert.inference.captions import masked_cloze, phrase_cloze
from octobert.inference.lexicon import lexicon_of
from octobert.inference.taught import meanings_among, with_taught_tokens
from octobert.inputs.absence import bare_caption, no_picture
from octobert.inputs.batches import collate
from octobert.inputs.pixels import picture_of, read_pixels, whole_view
from octobert.inputs.tokens import Masked, Tokeniser
from octobert.metrics.evaluation import run_model
from octobert.model.additions.taught_words import meanings_of
from octobert.model.base import Model
from octobert.model.heads import Output
from octobert.model.layers import padding_bias

NO_PICTURE = Picture("(none)", None, 1, 1, "test")
# The presence logit of a phrase with a taught word is linear in the word's detector score and in
# the presence head's logit. docs/words.md says how these were chosen.
DETECTOR_WEIGHT, HEAD_WEIGHT, TAUGHT_BIAS = 0.5, 0.15, -0.9
MIN_TAUGHT_PRESENCE = 0.4
CACHED_CAPTIONS, CACHED_OUTPUTS = 256, 32


def picture_or_none(image: Photograph | None) -> Picture:
    return NO_PICTURE if image is None else picture_of(image)


class Predictor:
    """Answers questions with one model. Ask about one image after another, to encode each once."""

    def __init__(self, model: Model) -> None:
        if model.settings.detector:
            raise InputError("This model reads a detector's cached regions, and not new images")
        self.model, self.tokeniser = model, Tokeniser(model.settings)
        self.meanings = meanings_of(model)
        self._features: dict[Picture, Tensor] = {}  # of the latest image
        self._outputs: dict[tuple[Picture, tuple[bytes, ...]], Output] = {}
        self._text_states: dict[tuple[bytes, ...], Tensor] = {}

    def inputs(self, question: Question, picture: Picture) -> list[Masked]:
        """Tokenise a question: its phrase, or its caption with each number of masks."""
        if question.phrase is not None:
            return [self.unmasked(self._phrase(question, picture))]
        cloze = masked_cloze(self.model, picture, question.caption)
        lengths = lexicon_of(self.model).lengths(question.tokens)
        clozes = [cloze.filled(GAP * length) for length in lengths]
        return [
            with_taught_tokens(item, own.caption.text, self.meanings, self.tokeniser)
            for item, own in zip(self.tokeniser.clozes(clozes), clozes, strict=True)
        ]

    def answer(self, question: Question, picture: Picture, top: int = 5) -> Answer:
        answer = Answer([], [], question.image, question.caption, phrase=question.phrase)
        if question.phrase is not None:
            boxes, scores = self.locate(self._phrase(question, picture))
            return replace(answer, boxes=boxes, scores=scores)
        items, lexicon = self.inputs(question, picture), lexicon_of(self.model)
        output = self.run(items)
        log_probs = output.word_logits.log_softmax(dim=-1)
        probabilities = lexicon.probabilities(log_probs.split([len(_at(item)) for item in items]))
        words = lexicon.most_probable(probabilities, top)
        asked = [lexicon.score(word, probabilities, question.tokens) for word in question.words]
        boxes, scores = self._boxes(output, items[0])
        return replace(answer, words=words, boxes=boxes, scores=scores, asked=asked)

    def locate(self, phrase: Cloze) -> tuple[list[Box], list[float]]:
        """Return a phrase's boxes and their scores, or none if the model judges it absent."""
        presence, item = self._presence(phrase), self.unmasked(phrase)
        in_phrase = meanings_among(item.ids[item.is_masked].tolist(), self.meanings)
        is_detected = any(meaning.has_detector for meaning in in_phrase)
        if presence < (MIN_TAUGHT_PRESENCE if is_detected else self.model.settings.min_presence):
            return [], []
        boxes, scores = self._boxes(self.run([item]), item)
        if any(scores) and is_detected:
            # The model's confidence is in the known words that the taught one resembles, so it only
            # ranks the boxes within this image.
            scores = [score / max(scores) for score in scores]
        return boxes, [score * presence for score in scores]

    def unmasked(self, phrase: Cloze) -> Masked:
        """Tokenise a caption whose phrase is marked, and stays visible."""
        (item,) = self.tokeniser.clozes([phrase])
        visible = replace(item, ids=item.example.ids)
        return with_taught_tokens(visible, phrase.caption.text, self.meanings, self.tokeniser)

    @torch.no_grad()
    def run(self, items: Sequence[Masked], reuse: bool = True) -> Output:
        """Run the model on some versions of one caption, unless it has just done so."""
        model, picture = self.model, items[0].example.picture
        ids = tuple(item.ids.tobytes() for item in items)
        if reuse and (picture, ids) in self._outputs:
            return self._outputs[picture, ids]
        images = [self.features(picture)] if model.settings.sees else []
        batch = collate(items, images, [0] * len(items), self.tokeniser.pad_id)
        is_taught = batch.ids < 0
        if is_taught.any() or (model.settings.sees and model.settings.text.cacheable):
            if ids not in self._text_states:
                with fast_products(model.device):
                    states = self._encode_text(batch.ids, batch.attention_mask)
                _remember(self._text_states, ids, states, CACHED_CAPTIONS)
            plain_ids = batch.ids.masked_fill(is_taught, self.tokeniser.tokenizer.unk_token_id)
            batch = batch._replace(ids=plain_ids, text_states=self._text_states[ids])
        output = run_model(model, batch)
        _remember(self._outputs, (picture, ids), output, CACHED_OUTPUTS)
        return output

    @torch.no_grad()
    def features(self, picture: Picture) -> Tensor:
        """Return the frozen image backbone's (rows, columns, channels) features."""
        model: Any = self.model
        backbone = model.image_encoder.backbone
        if picture is NO_PICTURE:
            return no_picture(backbone.channels)
        if picture not in self._features:
            pixels = read_pixels(picture, whole_view(picture, model.settings.image))
            with fast_products(model.device):
                self._features = {picture: backbone(pixels[None].to(model.device))[0]}
        return self._features[picture]

    def _encode_text(self, ids: Tensor, attention_mask: Tensor) -> Tensor:
        encoder, device = self.model.text_encoder, self.model.device
        roberta, bias = encoder.roberta.eval(), padding_bias(attention_mask.to(device))
        rows, is_taught = encoder.row_of[ids.clamp(min=0).to(device)], ids < 0
        if not is_taught.any():
            return roberta(rows, attention_mask=bias).last_hidden_state
        embeddings = roberta.get_input_embeddings()(rows)
        taught = meanings_among(ids[is_taught].tolist(), self.meanings)
        embeddings[is_taught] = torch.stack([meaning.embedding for meaning in taught])
        return roberta(inputs_embeds=embeddings, attention_mask=bias).last_hidden_state

    def _phrase(self, question: Question, picture: Picture) -> Cloze:
        text = normalise_caption(question.caption).text
        (span,) = find_uses(str(question.phrase), text)
        return phrase_cloze(self.model, picture, text, span)

    def _boxes(self, output: Output, item: Masked) -> tuple[list[Box], list[float]]:
        picture = item.example.picture
        if picture is NO_PICTURE:
            return [], []
        boxes = self.model.boxes_at(output, 0, _at(item)) or []
        return [picture.to_pixels(box) for box in boxes], self.model.scores_at(output, 0, _at(item))

    def _presence(self, phrase: Cloze) -> float:
        """Return the probability that a phrase's referent is in the image.

        The phrase is read alone, because the rest of its caption may be true of the image.
        """
        if not (self.model.settings.absence or self.meanings):
            return 1.0
        bare = bare_caption(phrase.picture, phrase.word)
        item = self.unmasked(Cloze(bare, bare.phrases[0].start, bare.phrases[0].end, ()))
        head = self.run([item]).presence if self.model.settings.absence else None
        tokens = torch.from_numpy(item.is_masked)[None, None]
        logit = torch.zeros(()) if head is None else head.logits(tokens)
        taught = meanings_among(item.ids.tolist(), self.meanings)
        scores = [own.detect(self.features(phrase.picture)) for own in taught if own.has_detector]
        if scores:
            logit = DETECTOR_WEIGHT * min(scores) + HEAD_WEIGHT * logit + TAUGHT_BIAS
        elif head is None:
            return 1.0
        return float(logit.sigmoid())


def _at(item: Masked) -> Tensor:
    """Return the positions of an item's masks, or of its phrase."""
    return torch.from_numpy(item.is_masked.nonzero()[0])


def _remember(cache: dict[Any, Any], key: object, value: object, limit: int) -> None:
    if len(cache) >= limit:
        del cache[next(iter(cache))]
    cache[key] = value
