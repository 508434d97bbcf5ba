"""The presence head's training data: the phrases that each image shows, and those that it lacks."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from octobert.data.records import Picture
from octobert.data.spelling import as_subject
from octobert.inputs.absence import bare_caption, phrases_in, unmasked
from octobert.inputs.batches import Batch, collate
from octobert.inputs.noun_relations import implied_phrases, needed_words, noun_of, plausible_words
from octobert.inputs.pixels import WHOLE_IMAGE
from octobert.inputs.tokens import Example, Tokeniser

PRESENT, UNKNOWN, ABSENT = 1, 0, -1


class PresenceQuestions:
    """An image shows the boxed phrases of its captions, and the more general ones that they imply.

    It lacks a phrase if nothing in its captions makes the phrase's noun or colour plausible. All
    other pairs are unknown, and are not trained on.
    """

    def __init__(self, examples: Sequence[Example], tokeniser: Tokeniser) -> None:
        self.pad_id = tokeniser.pad_id
        phrases: dict[Picture, list[str]] = defaultdict(list)
        words: dict[Picture, set[str]] = defaultdict(set)
        for example in examples:
            phrases[example.picture] += [text for _, text, _ in phrases_in(example, tokeniser)]
            text = tokeniser.tokenizer.decode(example.ids[1:-1])
            words[example.picture].update(text.lower().split())

        # A general noun that no training caption has may be a held-out word, so it is not used.
        trained = set().union(*words.values())
        self.shown: dict[Picture, set[str]] = {}
        for picture, own in phrases.items():
            general = [p for p in implied_phrases(map(noun_of, own)) if noun_of(p) in trained]
            self.shown[picture] = {as_subject(phrase) for phrase in own + general}
        self.plausible = {picture: plausible_words(own) for picture, own in words.items()}

        # Any picture and box will do here. The box only marks the phrase's tokens.
        texts = sorted(set().union(*self.shown.values()))
        captions = [bare_caption(examples[0].picture, text, [WHOLE_IMAGE]) for text in texts]
        self.items = dict(zip(texts, map(unmasked, tokeniser.examples(captions)), strict=True))

    def about(self, pictures: Sequence[Picture | None]) -> tuple[Batch, Tensor] | None:
        """Return the N phrases that any of I images shows, and the (N, I) right answers.

        None stands for a blank image. The result is None if the images show no phrase.
        """
        texts = sorted({text for picture in pictures if picture for text in self.shown[picture]})
        if not texts:
            return None
        shown = [self.shown[picture] if picture else set() for picture in pictures]
        plausible = [self.plausible[picture] if picture else set() for picture in pictures]
        answers = [
            [
                PRESENT if text in phrases else UNKNOWN if needed <= words else ABSENT
                for phrases, words in zip(shown, plausible, strict=True)
            ]
            for text, needed in zip(texts, map(needed_words, texts), strict=True)
        ]
        batch = collate([self.items[text] for text in texts], [], [0] * len(texts), self.pad_id)
        return batch, torch.tensor(answers)
