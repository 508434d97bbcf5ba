"""Run released models on our test examples, to predict a masked word or to locate a phrase."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from tqdm import tqdm

from octobert.core.cache import CacheKey, fetch, store
from octobert.core.code_hash import package_code
from octobert.core.errors import InputError
from octobert.core.hub import (
    load_config,
    load_processor,
    load_tokenizer,
    load_transformer,
    revision_of,
)
from octobert.core.precision import fast_products
from octobert.data.photographs import open_image
from octobert.data.records import GAP, Cloze, clozes_key
from octobert.metrics.evaluation import most_probable, prediction_for, spellings, word_outcome
from octobert.metrics.predictions import Prediction
from octobert.metrics.recall import RANKED_BOXES
from octobert.model.base import as_corners


class Released:
    """One kind of released model. `ask` answers all the examples of one photograph."""

    auto_class: str

    def __init__(self, name: str, device: torch.device) -> None:
        self.load_preprocessing(name)  # first, because its errors need not wait for the weights
        kind = getattr(transformers, self.auto_class)
        self.model, self.device = load_transformer(name, True, kind=kind).to(device).eval(), device

    def load_preprocessing(self, name: str) -> None:
        self.processor = load_processor(name)
        self.tokenizer = self.processor.tokenizer

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        raise NotImplementedError

    def pixels(self, image: Image.Image) -> Any:
        return self.processor.image_processor(image, return_tensors="pt").to(self.device)

    def tokens(self, test: Cloze, limit: int, ending: str = "") -> tuple[Tensor, Tensor]:
        """Return a caption's token ids and its word's positions. A long caption is cut."""
        text, word = test.caption.text, test.word.replace(GAP, self.tokenizer.mask_token)
        parts = [text[: test.start].rstrip(), " " * (test.start > 0) + word]
        parts += text[test.end :].removesuffix(ending).rstrip(), ending
        before, said, after, end = self.tokenizer(parts, add_special_tokens=False).input_ids
        said = said or [self.tokenizer.unk_token_id]
        while len(before + said + after + end) + 2 > limit and (before or after):
            before, after = (
                (before[1:], after) if len(before) > len(after) else (before, after[:-1])
            )
        ids = [
            self.tokenizer.cls_token_id,
            *before,
            *said,
            *after,
            *end,
            self.tokenizer.sep_token_id,
        ]
        return torch.tensor(ids), torch.arange(len(said)) + len(before) + 1


class MaskFiller(Released):
    """A masked language model. Each token of the word gets a mask."""

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        pixels = self.pixels(image)
        for test in tests:
            yield most_probable([self.fill(spelling, pixels) for spelling in spellings(test)])

    def fill(self, test: Cloze, pixels: Any) -> Prediction:
        ids, places = self.tokens(test, min(self.model.config.max_position_embeddings, 512))
        masked = ids.index_fill(0, places, self.tokenizer.mask_token_id)
        torch.manual_seed(0)  # ViLT shuffles its patches, even in evaluation
        logits = self.model(masked[None].to(self.device), **pixels).logits
        log_probs = logits[0, places].cpu().log_softmax(dim=-1)
        guess = self.tokenizer.decode(log_probs.argmax(dim=-1)).strip().removeprefix("##")
        return prediction_for(test, *word_outcome(log_probs, ids[places]), None, guess)


class Vilt(MaskFiller):
    """A masked language model that also sees the image."""

    auto_class = "ViltForMaskedLM"


class MaskedLanguageModel(MaskFiller):
    """A masked language model that reads only the caption, such as RoBERTa."""

    auto_class = "AutoModelForMaskedLM"

    def load_preprocessing(self, name: str) -> None:
        self.tokenizer = load_tokenizer(name)

    def pixels(self, image: Image.Image) -> Any:
        return {}


class ChatModel(Released):
    """An image-text-to-text model. It sees the image and `PROMPT`, and continues the caption.

    Its reply is started for it, with the caption up to the masked word.
    """

    auto_class = "AutoModelForImageTextToText"
    PROMPT = "Describe this picture in one sentence."

    def load_preprocessing(self, name: str) -> None:
        self.processor = load_processor(name, chat=True)
        self.tokenizer = self.processor.tokenizer
        if getattr(self.processor.image_processor, "do_image_splitting", False):
            self.processor.image_processor.do_image_splitting = False  # one tile in place of 17

    def opening(self) -> str:
        """Return the chat up to the reply's first word, spaced as the model's template does it."""
        question = [{"type": "image"}, {"type": "text", "text": self.PROMPT}]
        chat = [
            {"role": "user", "content": question},
            {"role": "assistant", "content": [{"type": "text", "text": GAP}]},
        ]
        return self.processor.apply_chat_template(chat).partition(GAP)[0]

    def token_ids(self, text: str) -> list[int]:
        """Tokenise a part of the chat. A final space belongs to the next word's first token."""
        return self.tokenizer(text.rstrip(" "), add_special_tokens=False).input_ids

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        opening, bos = self.opening(), self.tokenizer.bos_token
        inputs = self.processor(
            text=opening.rstrip(" "),
            images=[image],
            add_special_tokens=not (bos and opening.startswith(bos)),
            return_tensors="pt",
        )
        # The image and the prompt are encoded once, and every example continues from their states.
        shared = self.model(**inputs.to(self.device), use_cache=True, logits_to_keep=1)
        for test in tests:
            options = [option for option in spellings(test) if not option.word.startswith(" ")]
            yield most_probable([self.continue_from(shared, opening, option) for option in options])

    def continue_from(self, shared: Any, opening: str, test: Cloze) -> Prediction:
        ids = self.token_ids(opening + test.caption.text[: test.end])
        word = torch.tensor(ids[len(self.token_ids(opening + test.caption.text[: test.start])) :])
        reply = torch.tensor([ids[len(self.token_ids(opening)) :]], device=self.device)
        states = copy.deepcopy(shared.past_key_values)  # a forward pass adds to them
        output = self.model(input_ids=reply, past_key_values=states, logits_to_keep=len(word) + 1)
        logits = torch.cat([shared.logits[0, -1:], output.logits[0]])[-len(word) - 1 : -1]
        log_probs = logits.cpu().log_softmax(dim=-1)
        best = log_probs.argmax(dim=-1)
        # The guess ends at its first wrong token, after which the model read the right ones.
        guess = self.tokenizer.decode(best[: (best == word).cumprod(0).sum() + 1]).strip()
        return prediction_for(test, *word_outcome(log_probs, word), None, guess)


class Detector(Released):
    """A zero-shot detector, which gives each of its boxes a score for a word or a phrase."""

    auto_class = "AutoModelForZeroShotObjectDetection"

    def score_boxes(
        self, image: Image.Image, tests: list[Cloze], whole_phrases: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each example's (boxes, 4) centres and sizes, and their (boxes,) scores."""
        raise NotImplementedError

    def threshold(self, best_score: float) -> float:
        """Return the score that a box needs to be part of the answer."""
        raise NotImplementedError

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        scored = self.score_boxes(image, tests, whole_phrases=False)
        for test, (boxes, scores) in zip(tests, scored, strict=True):
            chosen = scores >= self.threshold(float(scores.max()))
            yield prediction_for(test, boxes=as_corners(boxes[chosen]))

    def rank(self, image: Image.Image, phrases: list[Cloze]) -> Iterator[Prediction]:
        """Yield each phrase's best boxes, in the order of their scores."""
        scored = self.score_boxes(image, phrases, whole_phrases=True)
        for phrase, (boxes, scores) in zip(phrases, scored, strict=True):
            best = scores.argsort(descending=True)[:RANKED_BOXES]
            yield prediction_for(phrase, boxes=as_corners(boxes[best]))


class QueryDetector(Detector):
    """A detector such as OWL-ViT, which scores its boxes against short text queries."""

    FOLLOWING_WORDS, FRACTION_OF_BEST = 2, 0.6

    def query(self, test: Cloze) -> str:
        """Add the next few words of the phrase, since "red" alone names no object."""

        def in_phrase(word: str) -> bool:
            return word.isalpha() and word not in ENGLISH_STOP_WORDS and not word.endswith("ing")

        following = test.caption.text[test.end :].split()[: self.FOLLOWING_WORDS]
        words = [test.word.replace(GAP, "thing"), *takewhile(in_phrase, following)]
        return f"a photo of a {' '.join(words)}"

    def threshold(self, best_score: float) -> float:
        return self.FRACTION_OF_BEST * best_score

    def score_boxes(
        self, image: Image.Image, tests: list[Cloze], whole_phrases: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        texts = [f"a photo of {test.word}" if whole_phrases else self.query(test) for test in tests]
        queries = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        square = image.resize([max(image.size)] * 2)  # or OWLv2 would pad it, and shift its boxes
        found = self.model(**queries.to(self.device), **self.pixels(square))
        for scores in found.logits[0].T.sigmoid():
            yield found.pred_boxes[0], scores


class CaptionDetector(Detector):
    """A detector such as Grounding DINO, which scores its boxes against a caption's tokens."""

    THRESHOLD = 0.35  # the one that its authors use

    def threshold(self, best_score: float) -> float:
        return min(best_score, self.THRESHOLD)

    def score_boxes(
        self, image: Image.Image, tests: list[Cloze], whole_phrases: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        pixels, outputs = self.pixels(image), {}
        for test in tests:
            # Its tokens attend to each other only within a sentence that ends in a full stop.
            ids, places = self.tokens(test, self.model.config.max_text_len, ending=".")
            if (caption := tuple(ids.tolist())) not in outputs:
                output = self.model(input_ids=ids[None].to(self.device), **pixels)
                outputs[caption] = output.pred_boxes[0], output.logits[0]
            boxes, logits = outputs[caption]
            yield boxes, logits[:, places].sigmoid().amax(dim=-1)


def kind_of(name: str, role: str) -> type[Released]:
    """Choose the class that runs a model in a role: `producer`, `localiser` or `grounding`."""
    config = load_config(name)
    if role == "producer":
        if config.model_type == "vilt":
            return Vilt
        if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return ChatModel
        if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            return MaskedLanguageModel
        wanted = "a word predictor must be a masked language model, ViLT or a chat model for images"
    else:
        if config.model_type.startswith("owl"):
            return QueryDetector
        if hasattr(config, "max_text_len"):
            return CaptionDetector
        wanted = "a grounding model must be a zero-shot detector such as OWL-ViT or Grounding DINO"
    raise InputError(f"{name} is a {config.model_type} model, but {wanted}")


@torch.no_grad()
def ask_released(
    name: str, role: str, tests: Sequence[Cloze], cache: Path, device: torch.device
) -> list[Prediction]:
    """Return a released model's answers. Each is stored as it comes, so that a long run resumes.

    A `producer` predicts each masked word, and a `localiser` chooses each word's boxes. In the role
    `grounding`, a detector ranks its boxes for each whole phrase.
    """
    kind = kind_of(name, role)
    code = package_code("baselines/released.py", "core/hub.py", "data", "metrics", "model")
    inputs = {"the model": name, "the model's revision": revision_of(name), "its role": role}
    key = CacheKey(inputs, code)
    folder = cache / f"released-{key}"
    if not folder.exists():
        key.announce(cache, f"Evaluating {name} ({role})")
    files = {test: folder / f"{clozes_key([test])}.json" for test in tests}
    missing = defaultdict(list)
    for test, file in files.items():
        if fetch(file) is None:
            missing[test.picture].append(test)
    if missing:
        model = kind(name, device)
        ask = model.rank if role == "grounding" and isinstance(model, Detector) else model.ask
        for picture, asked in tqdm(missing.items(), name, leave=False, delay=3):
            image = open_image(picture.source).resize((picture.width, picture.height))
            with fast_products(device):
                for test, answer in zip(asked, ask(image, asked), strict=True):
                    store(files[test], dict(answer))
    return [Prediction(**fetch(files[test])) for test in tests]


def with_guesses(tests: Sequence[Cloze], words: Sequence[Prediction]) -> list[Cloze]:
    """Fill each example's mask with the predicted word, for a grounding model to locate."""
    return [test.filled(word.guess or GAP) for test, word in zip(tests, words, strict=True)]


def with_boxes(words: Sequence[Prediction], places: Sequence[Prediction]) -> list[Prediction]:
    pairs = zip(words, places, strict=True)
    return [word.model_copy(update={"boxes": place.boxes}) for word, place in pairs]
