"""What a user asks of `predict` or shows to `learn`, checked before any model is loaded."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from octobert.data.photographs import Photograph, open_image
from octobert.data.records import GAP
from octobert.data.spelling import find_uses, normalise_caption
from octobert.errors import InputError
from octobert.storage import UserRecord, beside, read_json_lines

MAX_TOKENS, MAX_WORDS = 8, 100


class Question(NamedTuple):
    image: Photograph
    caption: str
    phrase: str | None = None
    words: Sequence[str] = ()
    tokens: int = 1

    def check(self) -> None:
        text, words = normalise_caption(self.caption).text, self.words
        if not 1 <= self.tokens <= MAX_TOKENS or len(words) > MAX_WORDS:
            raise InputError(f"A gap takes 1 to {MAX_TOKENS} tokens, and up to {MAX_WORDS} words")
        if any(not (word := normalise_caption(typed).text) or GAP in word for typed in words):
            raise InputError(f"A word to score cannot be empty, or be {GAP}")
        if self.phrase is None and text.count(GAP) != 1:
            raise InputError(f"The caption needs exactly one {GAP}, and has {text.count(GAP)}")
        if self.phrase is not None and (GAP in text or words or self.tokens != 1):
            raise InputError(f"A phrase is located in a caption with no {GAP}, words or tokens")
        if self.phrase is not None and (uses := len(find_uses(self.phrase, text))) != 1:
            raise InputError(f"The caption must have {self.phrase[:60]!r} once, not {uses} times")
        open_image(self.image, needed=(1, 1))


class LessonLine(UserRecord):
    image: str
    caption: str


class QuestionLine(LessonLine):
    phrase: str | None = None
    words: list[str] = []
    tokens: int = 1


def read_lesson(path: str | Path) -> dict[str, tuple[Photograph, str]]:
    """Read each line's `image`, which is taken from the file's folder, and its `caption`."""
    lines = read_json_lines(path, LessonLine)
    return {f"{path}, line {n}": (beside(path, line.image), line.caption) for n, line in lines}


def read_questions(path: str | Path) -> dict[str, tuple[Question, dict[str, object]]]:
    """Read each line's question and its other keys, such as an `id`. Name up to 20 bad lines."""
    questions, faults = {}, []
    for number, line in read_json_lines(path, QuestionLine):
        image, place = beside(path, line.image), f"{path}, line {number}"
        question = Question(image, line.caption, line.phrase, line.words, line.tokens)
        questions[place] = question, line.model_extra or {}
        try:
            question.check()
        except InputError as error:
            faults.append(f"{place}: {error}")
    if faults:
        raise InputError("\n".join(faults[:20]))
    return questions


def sample_photograph() -> Path:
    """Find Matplotlib's public-domain portrait of Grace Hopper, by James S. Davis (US Navy)."""
    return Path(str(files("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg"))
