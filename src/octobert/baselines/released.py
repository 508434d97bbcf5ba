"""Released models take GOVA's tests: a producer names the word, and a localiser finds it."""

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
from octobert.core.hub import from_pretrained, load_config, load_transformer, revision_of
from octobert.data.photographs import open_image
from octobert.data.records import GAP, Cloze, clozes_key
from octobert.metrics.evaluation import prediction_for, word_outcome
from octobert.metrics.predictions import Prediction
from octobert.model.base import as_corners


class Released:
    """One kind of model. `ask` answers all the tests of one photograph."""

    auto_class: str

    def __init__(self, name: str, device: torch.device) -> None:
        kind = getattr(transformers, self.auto_class)
        self.model, self.device = load_transformer(name, True, kind=kind).to(device).eval(), device
        self.processor = from_pretrained(transformers.AutoProcessor, name)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        raise NotImplementedError

    def pixels(self, image: Image.Image) -> Any:
        return self.processor.image_processor(image, return_tensors="pt").to(self.device)

    def tokens(self, test: Cloze, limit: int, ending: str = "") -> tuple[Tensor, Tensor]:
        """Tokenise a caption, and mark the word's tokens. A long one is cut around the word."""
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


class MaskedLanguageModel(Released):
    """It reads the caption, with a mask for each token of the word, and sees no picture."""

    auto_class = "AutoModelForMaskedLM"

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        pixels = self.pixels(image) if hasattr(self.processor, "image_processor") else {}
        limit = min(self.model.config.max_position_embeddings, 512)
        for test in tests:
            ids, places = self.tokens(test, limit)
            masked = ids.index_fill(0, places, self.tokenizer.mask_token_id)
            torch.manual_seed(0)  # ViLT shuffles its patches, even in evaluation
            logits = self.model(masked[None].to(self.device), **pixels).logits
            log_probs = logits[0, places].cpu().log_softmax(dim=-1)
            guess = self.tokenizer.decode(log_probs.argmax(dim=-1)).strip().removeprefix("##")
            yield prediction_for(test, *word_outcome(log_probs, ids[places]), None, guess)


class Vilt(MaskedLanguageModel):
    """The same, with the picture."""

    auto_class = "ViltForMaskedLM"


class ChatModel(Released):
    """It is shown the picture and `PROMPT`, and its reply is begun for it, up to the gap."""

    auto_class = "AutoModelForImageTextToText"
    PROMPT = "Describe this picture in one sentence."

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        content = [{"type": "image"}, {"type": "text", "text": GAP}]
        chat = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        opening, closing = chat.split(GAP)
        self.processor.image_processor.do_image_splitting = False  # one tile, and not up to 17
        inputs = self.processor(text=opening, images=[image], return_tensors="pt").to(self.device)
        seen = self.model(**inputs, use_cache=True, logits_to_keep=1).past_key_values
        for test in tests:
            begun = f"{self.PROMPT}{closing} {test.caption.text[: test.start]}".rstrip()
            start, word = self.tokenizer(
                [begun, f" {test.word}"], add_special_tokens=False
            ).input_ids
            ids = torch.tensor([start + word[:-1]], device=self.device)
            logits = self.model(ids, past_key_values=seen, logits_to_keep=len(word)).logits
            seen.crop(-ids.shape[1])
            log_probs, right = logits[0].cpu().log_softmax(dim=-1), torch.tensor(word)
            best = log_probs.argmax(dim=-1)
            # After its first mistake it reads the right tokens, and not its own.
            guess = self.tokenizer.decode(best[: (best == right).cumprod(0).sum() + 1]).strip()
            yield prediction_for(test, *word_outcome(log_probs, right), None, guess)


class QueryDetector(Released):
    """OWL-ViT's kind, which scores its boxes against short queries."""

    auto_class = "AutoModelForZeroShotObjectDetection"
    PROMPT, FOLLOWING, SHARE_OF_BEST = "a photo of a {}", 2, 0.6

    def query(self, test: Cloze) -> str:
        """Add the next few words of the phrase, since "red" alone names nothing."""

        def in_phrase(word: str) -> bool:
            return word.isalpha() and word not in ENGLISH_STOP_WORDS and not word.endswith("ing")

        following = takewhile(in_phrase, test.caption.text[test.end :].split()[: self.FOLLOWING])
        return self.PROMPT.format(" ".join([test.word.replace(GAP, "thing"), *following]))

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        queries = self.tokenizer(
            [*map(self.query, tests)], padding=True, truncation=True, return_tensors="pt"
        )
        square = image.resize([max(image.size)] * 2)  # or OWLv2 would pad it, and shift its boxes
        found = self.model(**queries.to(self.device), **self.pixels(square))
        for test, scores in zip(tests, found.logits[0].T.sigmoid(), strict=True):
            boxes = found.pred_boxes[0, scores >= self.SHARE_OF_BEST * scores.max()]
            yield prediction_for(test, boxes=as_corners(boxes))


class CaptionDetector(Released):
    """Grounding DINO's kind, which scores its boxes against each token of the caption."""

    auto_class = "AutoModelForZeroShotObjectDetection"
    THRESHOLD = 0.35  # its authors' own

    def ask(self, image: Image.Image, tests: list[Cloze]) -> Iterator[Prediction]:
        pixels = self.pixels(image)
        for test in tests:
            # It lets tokens attend only within a finished sentence.
            ids, places = self.tokens(test, self.model.config.max_text_len, ending=".")
            found = self.model(input_ids=ids[None].to(self.device), **pixels)
            scores = found.logits[0, :, places].sigmoid().amax(dim=-1)
            boxes = found.pred_boxes[0, scores >= scores.max().clamp(max=self.THRESHOLD)]
            yield prediction_for(test, boxes=as_corners(boxes))


def kind_of(name: str, role: str) -> type[Released]:
    """Say how a model is asked as a `producer` or a `localiser`, or refuse it."""
    config = load_config(name)
    kinds: dict[type[Released], bool] = {
        Vilt: config.model_type == "vilt",
        ChatModel: type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        MaskedLanguageModel: type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING,
    }
    wanted = "a masked language model, ViLT or an image-text-to-text model"
    if role == "localiser":
        wanted = "a zero-shot detector of OWL-ViT's or Grounding DINO's kind"
        kinds = {QueryDetector: config.model_type.startswith("owl")}
        kinds[CaptionDetector] = hasattr(config, "max_text_len")
    if not any(kinds.values()):
        raise InputError(f"{name} is a {config.model_type} model, and a {role} is {wanted}")
    return next(filter(kinds.get, kinds))


@torch.no_grad()
def ask_released(
    name: str, role: str, tests: Sequence[Cloze], cache: Path, device: torch.device
) -> list[Prediction]:
    """Return a released model's answers. Each is stored as it comes, so that a long run resumes."""
    kind = kind_of(name, role)
    code = package_code("baselines/released.py", "core/hub.py", "data", "metrics", "model")
    key = CacheKey({"the model": name, "the model's revision": revision_of(name)}, code)
    folder = cache / f"released-{key}"
    if not folder.exists():
        key.announce(cache, f"Evaluating {name}")
    files = {test: folder / f"{clozes_key([test])}.json" for test in tests}
    missing = defaultdict(list)
    for test in (test for test in files if fetch(files[test]) is None):
        missing[test.picture].append(test)
    model = kind(name, device) if missing else None
    for picture, asked in tqdm(missing.items(), name, leave=False, delay=3):
        assert model is not None
        image = open_image(picture.source).resize((picture.width, picture.height))
        for test, answer in zip(asked, model.ask(image, asked), strict=True):
            store(files[test], dict(answer))
    return [Prediction(**fetch(files[test])) for test in tests]


def with_guesses(tests: Sequence[Cloze], words: Sequence[Prediction]) -> list[Cloze]:
    """Fill each test's gap with a producer's word, for a localiser to find."""
    return [test.filled(word.guess or GAP) for test, word in zip(tests, words, strict=True)]


def with_boxes(words: Sequence[Prediction], places: Sequence[Prediction]) -> list[Prediction]:
    pairs = zip(words, places, strict=True)
    return [word.model_copy(update={"boxes": place.boxes}) for word, place in pairs]
