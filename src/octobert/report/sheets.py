"""The pictures that commands draw, with no notebook around them."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from octobert.data.photographs import upright_size
from octobert.data.records import Caption
from octobert.errors import InputError
from octobert.report.drawing import draw_boxes, draw_caption, shrunk, wrapped
from octobert.report.style import PREDICTED_BOX


def save_picture(figure: Figure, target: str | Path | BytesIO) -> None:
    suffix = ""
    if isinstance(target, str | Path):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        suffix = Path(target).suffix[1:]
    try:  # with no format, Matplotlib would add a suffix, and so write another file
        figure.savefig(target, format=suffix or "png", bbox_inches="tight")
    except ValueError as error:
        raise InputError(f"{target}: {error}") from error


def draw_samples(captions: Sequence[Caption]) -> Figure:
    rows = -(-len(captions) // 4)
    figure = Figure(figsize=(11, 3.3 * rows), dpi=110, layout="constrained")
    for place, caption in enumerate(captions, start=1):
        draw_caption(figure.add_subplot(rows, 4, place), caption)
    return figure


def draw_answer(answer: Any) -> Figure:
    """The picture with the boxes of a `predict.Answer`, beside the probabilities of its words."""
    figure = Figure(figsize=(6.4, 3.8), dpi=100, layout="constrained")
    axes, bars = figure.subplots(1, 2, width_ratios=[5, 2])
    width, height = upright_size(answer.image)
    axes.imshow(shrunk(answer.image), extent=(0, width, height, 0))
    axes.set_axis_off()
    figure.suptitle(wrapped(answer.caption, 70), size=11, parse_math=False)
    if not answer.words:
        bars.set_axis_off()
        draw_boxes(axes, answer.boxes, PREDICTED_BOX, answer.phrase)
        return figure
    words, probs = zip(*answer.words[:10], strict=True)
    draw_boxes(axes, answer.boxes, PREDICTED_BOX, words[0])
    drawn = bars.barh(range(len(words)), probs, 0.6, color=PREDICTED_BOX)
    bars.bar_label(drawn, fmt="{:.0%}", padding=3, size=9)
    bars.set_yticks(range(len(words)), words, size=10, parse_math=False)
    bars.set(xticks=[], xlim=(0, 1.25), ylim=(len(words) + 0.5, -1.5), frame_on=False)
    bars.tick_params(length=0)
    return figure
