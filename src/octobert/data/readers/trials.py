"""What a user asks of `predict` or shows to `learn`, checked before any model is loaded."""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from octobert.core.errors import InputError
from octobert.core.storage import UserRecord, beside, numbered_lines, read_json_lines, read_text
from octobert.data.photographs import SUFFIXES, Photograph, open_image
from octobert.data.readers.tables import WORKBOOKS, read_table
from octobert.data.records import GAP
from octobert.data.spelling import find_uses, normalise_caption

MAX_TOKENS, MAX_WORDS, MAX_TRIALS = 8, 100, 100_000


class Question(NamedTuple):
    image: Photograph | None  # None asks without a picture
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
        if self.phrase is not None and self.image is None:
            raise InputError("A phrase is located in a picture, and there is none")


class Trial(NamedTuple):
    question: Question
    columns: dict[str, Any]  # all that the user wrote of it
    extra: dict[str, Any]  # the part of that which comes back in JSON


class LessonLine(UserRecord):
    image: str
    caption: str


class QuestionLine(UserRecord):
    image: str | None
    caption: str
    phrase: str | None = None
    word: str | None = None
    words: list[str] = []
    tokens: int = 1
    phase: Any = None  # a common key of experiments, and no misspelling of `phrase`


def read_lesson(path: str | Path) -> dict[str, tuple[Photograph, str]]:
    """Read each line's `image`, which is taken from the file's folder, and its `caption`."""
    lines = read_json_lines(path, LessonLine)
    return {f"{path}, line {n}": (beside(path, line.image), line.caption) for n, line in lines}


def read_trials(path: str | Path) -> dict[str, Trial]:
    """Read JSON Lines, a CSV file or a workbook, by place. Name up to 20 bad lines."""
    suffix = Path(path).suffix.lower()
    is_json = "json" in suffix or suffix not in WORKBOOKS and read_text(path).lstrip()[:1] == "{"
    trials = {}
    for number, line, columns, extra in _json_rows(path) if is_json else _table_rows(path):
        image = beside(path, line.image) if line.image and line.image.strip() else None
        words = [*filter(str.strip, [line.word or ""]), *line.words]
        question = Question(image, line.caption, line.phrase, words, line.tokens)
        trials[f"{path}, line {number}"] = Trial(question, columns, extra)
    return _checked(trials, f"{path}: has no trial")


def _json_rows(path: str | Path) -> Iterator[tuple[int, QuestionLine, Any, Any]]:
    typed, asked = dict(numbered_lines(path)), QuestionLine.model_fields.keys() - {"word", "phase"}
    for number, line in read_json_lines(path, QuestionLine):
        columns = json.loads(typed[number])
        yield number, line, columns, {k: v for k, v in columns.items() if k.lower() not in asked}


def _table_rows(path: str | Path) -> Iterator[tuple[int, QuestionLine, Any, Any]]:
    names, _, rows = read_table(path, {"image": "image", "caption": "caption"})
    folded = [name.lower() for name in names]
    if "word" not in folded and (near := get_close_matches("word", folded, cutoff=0.75)):
        raise InputError(f"{path}: the column {near[0]!r} looks like a misspelling of 'word'")
    for number, cells in rows:
        columns = [(name, cell) for name, cell in zip(names, cells, strict=False) if name or cell]
        if len({name.lower() for name, _ in columns}) < len(columns):
            raise InputError(f"{path}, line {number}: two columns have one name, or none")
        fields = {
            n.lower(): cell for n, cell in columns if n.lower() in ("image", "caption", "word")
        }
        yield number, QuestionLine.model_validate(fields), dict(columns), dict(columns)


def trials_of(place: Path, question: Question) -> dict[str, Trial]:
    """Ask one question of a photograph, or of every one in a folder."""
    question.check()
    found = [path for path in sorted(place.glob("[!.]*")) if path.suffix.lower() in SUFFIXES]
    trials = {}
    for path in found if place.is_dir() else [place]:
        columns = {"image": path.name, "caption": question.caption}
        extra = {"image": path.name} if place.is_dir() else {}
        trials[path.name] = Trial(question._replace(image=path), columns, extra)
    return _checked(trials, f"{place}: holds no photograph")


def _checked(trials: dict[str, Trial], if_none: str) -> dict[str, Trial]:
    if not 0 < len(trials) <= MAX_TRIALS:
        raise InputError(f"{len(trials):,} trials are over {MAX_TRIALS:,}" if trials else if_none)
    faults, opened = [], set[object]([None])
    for place, (question, _, _) in trials.items():
        try:
            question.check()
            if question.image not in opened:
                open_image(question.image, needed=(1, 1))
            opened.add(question.image)
        except InputError as error:
            faults.append(f"{place}: {error}")
    if faults:
        raise InputError("\n".join(faults[:20]))
    return trials


def sample_photograph() -> Path:
    """Find Matplotlib's public-domain portrait of Grace Hopper, by James S. Davis (US Navy)."""
    return Path(str(files("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg"))
