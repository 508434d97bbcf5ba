"""Bring a typed caption to the form of the model's training captions."""

from octobert.data.records import GAP, Caption, Cloze, Picture, Span
from octobert.data.spelling import as_subject, normalise_caption
from octobert.model.base import Model

SENTENCE_ENDS = (".", "!", "?", '"', "'", "...")
# RoBERTa gives a caption's first word other tokens, and most words never stood there in training.
# So this word is put before a mask that opens a caption. docs/words.md compares it with others.
OPENING = "And"


def as_trained(model: Model, caption: str) -> str:
    """Respell a caption as a sentence with a capital and a full stop, and not in capitals."""
    words = _as_sentence(model, _words(model, normalise_caption(caption).text))
    if words[0].startswith(GAP) and _reads_sentences(model) and model.settings.text.pretrained:
        words.insert(0, OPENING)
    return " ".join(words)


def masked_cloze(model: Model, picture: Picture, caption: str) -> Cloze:
    """Respell a caption that has one mask, and find the mask."""
    text = as_trained(model, caption)
    start = text.index(GAP)
    return Cloze(Caption(picture, text, ()), start, start + len(GAP), ())


def phrase_cloze(model: Model, picture: Picture, text: str, span: Span) -> Cloze:
    """Respell a normalised caption, and follow a phrase's characters into the new text.

    A phrase that opens the caption gets "The" in front, unless it has a determiner.
    """
    start, end = span
    typed, words = text.split(), _words(model, text)
    added = 0
    if start == 0 and _reads_sentences(model):
        subject = as_subject(_usual_case(model, words[0], shouted=True)).split()
        words[:1], added = subject, len(subject) - 1
    words = _as_sentence(model, words)

    def moved(place: int) -> int:
        index = text.count(" ", 0, place)
        inside_word = place - sum(len(word) + 1 for word in typed[:index])
        return sum(len(word) + 1 for word in words[: index + added]) + inside_word

    return Cloze(Caption(picture, " ".join(words), ()), moved(start), moved(end), ())


def _reads_sentences(model: Model) -> bool:
    """Say whether the training captions were sentences, and not bare names or phrases."""
    return not model.words or "." in model.words


def _words(model: Model, text: str) -> list[str]:
    plain = text.replace(GAP, "")
    shouted = plain.isupper() or (plain.istitle() and len(plain.split()) > 2)
    return [_usual_case(model, word, shouted) for word in text.split()]


def _as_sentence(model: Model, words: list[str]) -> list[str]:
    if not _reads_sentences(model):
        return words
    sentence = [words[0][0].upper() + words[0][1:], *words[1:]]
    return sentence if words[-1] in SENTENCE_ENDS else [*sentence, "."]


def _usual_case(model: Model, word: str, shouted: bool) -> str:
    """Choose the letter case in which the model saw a word, preferring the typed one."""
    forms = [word.lower(), word.capitalize(), word]
    in_capitals = word.isupper() and len(word) > 1
    if not (shouted or in_capitals):
        forms.insert(0, word)
    return next((form for form in forms if form in (model.words or forms)), forms[0])
