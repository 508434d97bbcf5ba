"""Pictures with boxes on them."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from octobert.data.photographs import Photograph, open_image
from octobert.data.records import Box, Caption, Cloze, Picture
from octobert.evaluation.predictions import Prediction
from octobert.report.style import GOLD_BOX, PALETTE, PREDICTED_BOX

DRAWN = 1000  # pixels along a picture's longer side, at most


def wrapped(text: str, width: int) -> str:
    """Captions put a space before their punctuation, which should not start a line."""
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
    """Boxes in pixels, each with the label at its top left corner."""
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
    """A picture between a heading and some text, with gold boxes that are given as fractions."""
    draw_picture(axes, picture)
    axes.set_title(heading, size=9, weight="bold", parse_math=False)
    below = wrapped(text, 38)
    axes.text(0.5, -0.04, below, transform=axes.transAxes, ha="center", va="top", size=8)
    draw_boxes(axes, map(picture.to_pixels, boxes), GOLD_BOX, label)


def draw_caption(axes: Axes, caption: Caption) -> None:
    """A caption's phrases, numbered in the title and on their boxes."""
    marks = []  # where, in which order there, and what: phrases may overlap
    for number, phrase in enumerate(caption.phrases, start=1):
        marks += [(phrase.start, 1, f"[{number}\N{NO-BREAK SPACE}"), (phrase.end, 0, "]")]
        boxes = map(caption.picture.to_pixels, phrase.boxes)
        draw_boxes(axes, boxes, PALETTE[(number - 1) % len(PALETTE)], str(number))
    title = caption.text
    for place, _, mark in sorted(marks, reverse=True):
        title = title[:place] + mark + title[place:]
    draw_picture(axes, caption.picture, title if len(title) < 250 else f"{title[:250]}…")


def draw_test(axes: Axes, test: Cloze, prediction: Prediction | None = None) -> None:
    """A test with its gold boxes (solid), and a model's word and boxes (dashed) if given."""
    outcome = f"answer: {test.word}" + (f"; model: {prediction.guess}" if prediction else "")
    draw_picture(axes, test.picture, f"{test.prompt}\n{outcome}")
    draw_boxes(axes, map(test.picture.to_pixels, test.boxes), GOLD_BOX)
    if prediction:
        draw_boxes(axes, prediction.boxes or [], PREDICTED_BOX, linestyle="--", path_effects=[])
