"""What `predict` and `ground` return."""

from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from octobert.core.errors import InputError
from octobert.data.photographs import Photograph
from octobert.data.records import Box


class WordScore(NamedTuple):
    """One word's place in the distribution over whole words.

    Attributes:
        word: The word, in the model's spelling if the model knows it.
        tokens: Its number of tokens. A taught word has one.
        rank: 1 for the most probable word. None if the word cannot be scored.
        prob: Its probability, or None.
        log_prob: The natural logarithm of `prob`, which is minus the surprisal, or None.
        note: Why the word cannot be scored, or None if it can.
    """

    word: str
    tokens: int
    rank: int | None = None
    prob: float | None = None
    log_prob: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class Answer:
    """A model's answer for one mask or phrase. A notebook shows it as the image with its boxes.

    Attributes:
        words: The most probable whole words for the mask, each with its probability.
        boxes: Each box as x0, y0, x1, y1, in the pixels of the upright image.
        image: The image that was given.
        caption: The caption that was given.
        scores: The model's confidence in each box, from 0 to 1. It is not calibrated.
        asked: The scores of the words that were asked for.
        phrase: The phrase that was located, if the caption has no mask.
        extra: The user's own columns, if the answer is for a row of a table.
    """

    words: list[tuple[str, float]]
    boxes: list[Box]
    image: Photograph | None = field(repr=False, compare=False)
    caption: str = field(repr=False, compare=False)
    scores: list[float] = field(default_factory=list)
    asked: list[WordScore] = field(default_factory=list)
    phrase: str | None = None
    extra: dict[str, object] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        """Return what `predict --json` prints."""
        ours: dict[str, object] = {
            "words": [{"word": word, "prob": prob} for word, prob in self.words],
            "boxes": self.boxes,
            "scores": self.scores,
        }
        if self.asked:
            ours["asked"] = [score._asdict() for score in self.asked]
        theirs = {(f"user_{k}" if k in ours else k): value for k, value in self.extra.items()}
        return theirs | ours

    def as_text(self) -> str:
        """Return what `predict` prints."""
        lines = [f"{name}: {value}" for name, value in self.extra.items()]
        if self.words:
            lines.append("words: " + ", ".join(f"{word} {prob:.1%}" for word, prob in self.words))
        if self.boxes:
            lines.append(f"boxes: {[[round(edge) for edge in box] for box in self.boxes]}")
            lines.append(f"scores: {[round(score, 2) for score in self.scores]}")
        else:
            lines.append("boxes: none")
        for word, _, rank, prob, log_prob, note in self.asked:
            result = note or f"rank {rank}, probability {prob:.3g}, log probability {log_prob:.2f}"
            lines.append(f"{word}: {result}")
        return "\n".join(lines)

    def draw(self, target: str | Path | BytesIO) -> None:
        """Save the image with its boxes and words. Only an earlier drawing is ever replaced."""
        from octobert.report.drawing import draw_answer, save_picture

        if self.image is None:
            raise InputError("This answer has no image to draw")
        save_picture(draw_answer(self), target, "predict")

    def _repr_png_(self) -> bytes | None:
        if self.image is None:
            return None
        self.draw(png := BytesIO())
        return png.getvalue()
