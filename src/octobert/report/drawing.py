"""Pictures with boxes on them."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from octobert.core.errors import InputError
from octobert.core.storage import command_output
from octobert.data.photographs import Photograph, open_image, upright_size
from octobert.data.records import Box, Caption, Cloze, Picture
from octobert.metrics.predictions import Prediction
from octobert.report.figures import GOLD_BOX, PALETTE, PREDICTED_BOX

DRAWN = 1000  # pixels along a picture's longer side, at most
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def wrapped(text: str, width: int) -> str:
    """Wrap a caption so that no line starts with its punctuation."""
    tied = re.sub(r" (?=[.,;:!?](\s|$))", "\N{NO-BREAK SPACE}", text)
    return "\n".join(textwrap.fill(line, width) for line in tied.split("\n"))


def shrunk(source: Photograph | None) -> Image.Image:
    image = open_image(source, (DRAWN // 2, DRAWN // 2))
    image.thumbnail((DRAWN, DRAWN))
    return image


def draw_picture(axes: Axes, picture: Picture, title: str = "") -> None:
    """Draw in annotated pixels, which restores the shape of a squashed copy."""
    axes.imshow(shrunk(picture.path), extent=(0, picture.width, picture.height, 0))
    axes.set_title(wrapped(title, 36), size=8, parse_math=False)
    axes.set_axis_off()


def draw_boxes(axes: Axes, boxes: Iterable[Box], colour: str, label: str = "", **line: Any) -> None:
    """Draw boxes in pixels, each with the label at its top left corner."""
    halo = [withStroke(linewidth=3, foreground="white")]
    for x0, y0, x1, y1 in boxes:
        style: dict[str, Any] = {"linewidth": 1.8, "path_effects": halo, "clip_on": False} | line
        axes.add_artist(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, **style))
        if label:
            tag = {"facecolor": colour, "pad": 1, "linewidth": 0}
            axes.text(x0, y0, label, size=7, color="white", va="top", bbox=tag, parse_math=False)


def draw_panel(
    axes: Axes,
    picture: Picture,
    heading: str,
    text: str,
    boxes: Iterable[Box] = (),
    label: str = "",
) -> None:
    """Draw a picture between a heading and some text, with gold boxes given as fractions."""
    draw_picture(axes, picture)
    axes.set_title(heading, size=9, weight="bold", parse_math=False)
    below = wrapped(text, 38)
    axes.text(0.5, -0.04, below, transform=axes.transAxes, ha="center", va="top", size=8)
    draw_boxes(axes, map(picture.to_pixels, boxes), GOLD_BOX, label)


def draw_caption(axes: Axes, caption: Caption) -> None:
    """Draw a caption's phrases, numbered in the title and on their boxes."""
    marks = []  # where, in which order there, and what: phrases may overlap
    for number, phrase in enumerate(caption.phrases, start=1):
        marks += [(phrase.start, 1, "["), (phrase.end, 0, f"]{number}".translate(SUBSCRIPTS))]
        boxes = map(caption.picture.to_pixels, phrase.boxes)
        draw_boxes(axes, boxes, PALETTE[(number - 1) % len(PALETTE)], str(number))
    title = caption.text
    for place, _, mark in sorted(marks, reverse=True):
        title = title[:place] + mark + title[place:]
    draw_picture(axes, caption.picture, title if len(title) < 250 else f"{title[:250]}…")


def draw_test(axes: Axes, test: Cloze, prediction: Prediction | None = None) -> None:
    """Draw a test with its gold boxes (solid), and a model's word and boxes (dashed) if given."""
    outcome = f"answer: {test.word}" + (f"; model: {prediction.guess}" if prediction else "")
    draw_picture(axes, test.picture, f"{test.prompt}\n{outcome}")
    draw_boxes(axes, map(test.picture.to_pixels, test.boxes), GOLD_BOX)
    if prediction:
        draw_boxes(axes, prediction.boxes or [], PREDICTED_BOX, linestyle="--", path_effects=[])


def save_picture(figure: Figure, target: str | Path | BytesIO, command: str) -> None:
    """Save a figure that a command drew. It replaces only a picture that the same command wrote."""
    if isinstance(target, BytesIO):
        return figure.savefig(target, format="png", bbox_inches="tight")
    with command_output(target, command) as scratch:
        try:  # with no format, Matplotlib would add a suffix, and so write another file
            return figure.savefig(
                scratch, format=Path(target).suffix[1:] or "png", bbox_inches="tight"
            )
        except ValueError as error:
            raise InputError(f"{target}: {error}") from error


def draw_samples(captions: Sequence[Caption]) -> Figure:
    rows = -(-len(captions) // 4)
    figure = Figure(figsize=(11, 3.3 * rows), dpi=110, layout="constrained")
    for place, caption in enumerate(captions, start=1):
        draw_caption(figure.add_subplot(rows, 4, place), caption)
    return figure


def draw_answer(answer: Any) -> Figure:
    """Draw the picture of a `predict.Answer` with its boxes, beside its words' probabilities."""
    figure = Figure(figsize=(6.4, 3.8), dpi=100, layout="constrained")
    axes, bars = figure.subplots(1, 2, width_ratios=[5, 2])
    width, height = upright_size(answer.image)
    axes.imshow(shrunk(answer.image), extent=(0, width, height, 0))
    axes.set_axis_off()
    figure.suptitle(wrapped(answer.caption, 70), size=11, parse_math=False)
    if not answer.words:
        bars.set_axis_off()
        bars.text(0, 0.5, "" if answer.boxes else "Not found", size=11)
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
