"""The figures of the chapter on OctoBERT's architecture and losses."""

from collections.abc import Sequence
from typing import Any

import seaborn as sns
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch
from torch import Tensor

from octobert.data.records import GAP, Caption, Cloze, Picture
from octobert.data.spelling import normalise_caption
from octobert.inputs.tokens import Example, Tokeniser
from octobert.metrics.evaluation import cloze_batch, run_model
from octobert.model import Model, Output, as_corners
from octobert.report.drawing import draw_boxes, draw_panel, draw_picture, wrapped
from octobert.report.figures import BLUE, GOLD_BOX, GREEN, GREY, PREDICTED_BOX

Question = tuple[Picture, str, str]  # a photograph, a caption with a mask, and the right word

WIDTH, HEIGHT = 2.0, 1.15  # of a block of Figure 4
TOP, MIDDLE, BOTTOM = 3.4, 2.15, 0.9
BLOCKS = [  # x, y, name, description, colour
    (3.3, TOP, "Image encoder", "a vector for each\nimage patch", GREY),
    (3.3, BOTTOM, "Text encoder", "a vector for each\ntoken (RoBERTa)", GREY),
    (5.8, MIDDLE, "Cross-encoder", "patches and tokens\nattend to each other", BLUE),
    (8.3, TOP, "Object decoder", "each learned query\nproposes one object", BLUE),
    (8.3, BOTTOM, "Text decoder", "tokens attend to\nthe proposed objects", BLUE),
]
CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}


def draw_architecture(example: Cloze) -> Figure:
    """Draw Figure 4: one test example on its way through the model, and the three objectives."""
    figure = Figure(figsize=(11, 4.3))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 13), ylim=(-0.35, 4.75))
    axes.set_axis_off()

    for x, y, name, description, colour in BLOCKS:
        corner, shape = (x - WIDTH / 2, y - HEIGHT / 2), "round,pad=0,rounding_size=0.1"
        axes.add_patch(FancyBboxPatch(corner, WIDTH, HEIGHT, shape, fc=f"{colour}22", ec=colour))
        axes.text(x, y + 0.3, name, weight="bold", size=11, **CENTRED)
        axes.text(x, y - 0.17, description, size=9.5, **CENTRED)

    for y, offset in ((TOP, 0.25), (BOTTOM, -0.25)):
        _arrow(axes, (1.85, y), (2.3, y))
        _arrow(axes, (4.3, y), (4.8, MIDDLE + offset))
        _arrow(axes, (6.8, MIDDLE + offset), (7.3, y))
        _arrow(axes, (9.3, y), (11.15, y))
    _arrow(axes, (7.9, TOP - HEIGHT / 2), (7.9, BOTTOM + HEIGHT / 2))
    axes.text(7.75, MIDDLE, "objects", rotation=90, size=9.5, **CENTRED)
    _arrow(axes, (10.6, TOP), (10.6, BOTTOM), arrowstyle="<->", color=GREEN, linestyle="--")
    for x, y, objective in (
        (10.2, TOP + 0.3, "Object\nlocalisation"),
        (9.45, MIDDLE, "Grounding:\nalign each object\nwith its words"),
        (10.2, BOTTOM - 0.3, "Masked language\nmodelling"),
    ):
        axes.text(x, y, objective, color=GREEN, size=9.5, weight="bold", **CENTRED)

    axes.text(0.95, 4.5, "Input", weight="bold", size=11, **CENTRED)
    axes.text(0.95, BOTTOM, wrapped(example.prompt, 16), size=10.5, **CENTRED)
    axes.text(12.05, 4.5, "Output", weight="bold", size=11, **CENTRED)
    axes.text(12.05, BOTTOM, f"{GAP} =\n{example.word}", size=12, **CENTRED)
    for left in (0.1, 11.2):
        inset = axes.inset_axes((left, TOP - 0.85, 1.7, 1.7), transform=axes.transData)
        draw_picture(inset, example.picture)
    draw_boxes(inset, map(example.picture.to_pixels, example.boxes), GOLD_BOX, linewidth=2.5)

    key = [
        Patch(fc=f"{GREY}22", ec=GREY, label="starts from pre-trained weights"),
        Patch(fc=f"{BLUE}22", ec=BLUE, label="trained from scratch"),
        Patch(color=GREEN, label="training objective"),
    ]
    axes.legend(handles=key, loc="lower center", ncols=3, fontsize=9.5)
    return figure


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": "black"} | style)


def draw_matching(gold: Tensor, names: list[str], boxes: Tensor, cost: Tensor) -> Figure:
    """Draw the gold and the predicted boxes, beside the (queries, gold boxes) matching costs."""
    figure = Figure(figsize=(8, 3.4))
    scene, table = figure.subplots(1, 2)
    for name, box in zip(names, as_corners(gold), strict=True):
        draw_boxes(scene, [box], GOLD_BOX, name)
    queries = [f"query {number}" for number in range(len(boxes))]
    for name, box in zip(queries, as_corners(boxes), strict=True):
        draw_boxes(scene, [box], PREDICTED_BOX, name, linestyle="--", path_effects=[])
    scene.set(title="Gold and predicted boxes", xlim=(0, 1), ylim=(1, 0), aspect=1)
    labels = {"xticklabels": names, "yticklabels": queries}
    sns.heatmap(cost, ax=table, cmap="Blues_r", annot=True, fmt=".2f", cbar=False, **labels)
    table.set(title="Matching cost (lower is better)", xlabel="gold box")
    table.tick_params(axis="y", rotation=0)
    return figure


def draw_alignment(example: Example, tokens: list[str], output: Output) -> Figure:
    """Draw a batch's first caption: its boxes, and each query's distribution over its `tokens`."""
    on_tokens = output.token_log_probs[-1, 0, :, : len(tokens)].exp()
    no_object = output.no_object_log_probs[-1, 0].exp()
    figure = Figure(figsize=(10, 3.8))
    image, table = figure.subplots(1, 2, width_ratios=[1, 2.2])

    picture = example.picture
    draw_picture(image, picture)
    draw_boxes(image, map(picture.to_pixels, example.boxes), GOLD_BOX)
    for query, box in enumerate(as_corners(output.boxes[-1, 0])):
        if no_object[query] < 0.5:
            style: dict[str, Any] = {"linestyle": "--", "path_effects": []}
            draw_boxes(image, [picture.to_pixels(box)], PREDICTED_BOX, f"query {query}", **style)

    sns.heatmap(
        torch.column_stack([on_tokens, no_object]),
        ax=table,
        cmap="Blues",
        vmin=0,
        vmax=1,
        xticklabels=[*tokens, "no object"],
        cbar_kws={"label": "probability"},
    )
    table.set(xlabel="token of the masked caption", ylabel="query")
    table.tick_params(axis="y", rotation=0)
    return figure


def draw_replies(questions: Sequence[Question], replies: Sequence[Any]) -> Figure:
    """Draw each question with the words and boxes of its reply from `predict`."""
    figure = Figure(figsize=(11, 3.5))
    row = figure.subplots(1, len(questions))
    for axes, (picture, caption, word), reply in zip(row, questions, replies, strict=True):
        best_word = reply.words[0][0]
        text = ", ".join(f"{guess} {probability:.0%}" for guess, probability in reply.words)
        if best_word != word:
            text += f'\nWrong: the masked word is "{word}".'
        draw_panel(axes, picture, wrapped(caption, 28), text)
        draw_boxes(axes, reply.boxes, PREDICTED_BOX, best_word, linestyle="--")
    return figure


def draw_proposals(model: Model, questions: Sequence[Question], count: int = 20) -> Figure:
    """Draw the most probable proposals for each question's mask, darker if more probable."""
    figure = Figure(figsize=(11, 3.2))
    row = figure.subplots(1, len(questions))
    for axes, (picture, caption, _) in zip(row, questions, strict=True):
        text = normalise_caption(caption).text
        start = text.index(GAP)
        cloze = Cloze(Caption(picture, text, ()), start, start + len(GAP), ())
        batch = cloze_batch(model, Tokeniser(model.settings).clozes([cloze]), [picture], None)
        proposals = run_model(model, batch).proposals
        assert proposals is not None
        log_probs, best = proposals.all_objects[0, batch.masked_positions[0], :-1].topk(count)
        draw_picture(axes, picture, caption)
        for corners, log_prob in zip(proposals.corners[0, best].tolist(), log_probs, strict=True):
            opacity = 0.1 + 0.6 * float((log_prob - log_probs[0]).exp())
            box = picture.to_pixels(corners)
            draw_boxes(axes, [box], PREDICTED_BOX, alpha=opacity, linewidth=1.2, path_effects=[])
    return figure
