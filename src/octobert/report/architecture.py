"""Figure 4: OctoBERT's blocks, at a profile's own sizes."""

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from octobert.data.records import Cloze
from octobert.report.drawing import draw_boxes, draw_picture, wrapped
from octobert.report.style import BLUE, GOLD_BOX, GREEN, GREY
from octobert.settings import ModelSettings

WIDTH, HEIGHT = 1.9, 1.0  # of a block
TOP, MIDDLE, BOTTOM = 3.3, 2.0, 0.7


def draw_architecture(settings: ModelSettings, test: Cloze) -> Figure:
    """One test on its way through the model, with the three objectives where they apply."""
    figure = Figure(figsize=(11, 3.8))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 12.6), ylim=(0, 4.3))
    axes.set_axis_off()

    def block(x: float, y: float, title: str, detail: str, colour: str) -> None:
        corner = x - WIDTH / 2, y - HEIGHT / 2
        shape = "round,pad=0,rounding_size=0.1"
        axes.add_patch(FancyBboxPatch(corner, WIDTH, HEIGHT, shape, fc=f"{colour}22", ec=colour))
        axes.text(x, y + 0.25, title, ha="center", va="center", weight="bold", size=9)
        axes.text(x, y - 0.17, detail, ha="center", va="center", size=7.5)

    def arrow(x0: float, y0: float, x1: float, y1: float, style: str = "->") -> None:
        axes.annotate("", (x1, y1), (x0, y0), arrowprops={"arrowstyle": style, "color": "black"})

    def layers(count: int) -> str:
        return f"{count} layer{'s' * (count != 1)}"

    text = settings.text
    backbone, roberta = (name.split("/")[-1] for name in (settings.backbone.name, text.name))
    depth = layers(text.layers) if text.layers else "embeddings"
    block(3.3, TOP, "Image encoder", f"{backbone}\nfrozen", GREY)
    reading = f"{roberta}\n{depth}, {'frozen' if text.frozen else 'trained'}"
    block(3.3, BOTTOM, "Text encoder", reading, GREY if text.frozen else BLUE)
    joint = f"cells and tokens together\n{layers(settings.encoder_layers)}, width {settings.width}"
    block(5.8, MIDDLE, "Cross-encoder", joint, BLUE)
    queries = f"{settings.queries} queries\n{layers(settings.object_layers)}"
    block(8.3, TOP, "Object decoder", queries, BLUE)
    block(8.3, BOTTOM, "Text decoder", f"tokens read objects\n{layers(settings.text_layers)}", BLUE)
    for y in (TOP, BOTTOM):
        side = (y - MIDDLE) / 5
        arrow(1.8, y, 2.3, y)
        arrow(4.3, y, 4.85, MIDDLE + side)
        arrow(6.8, MIDDLE + side, 7.35, y)
        arrow(9.3, y, 10.7, y)
    arrow(8.0, TOP - 0.52, 8.0, BOTTOM + 0.52)
    axes.text(7.93, MIDDLE, "objects", rotation=90, ha="right", va="center", size=7.5)
    arrow(10.0, TOP - 0.05, 10.0, BOTTOM + 0.05, "<->")
    for x, y, objective in (
        (10.0, TOP + 0.3, "object\nlocalisation"),
        (9.25, MIDDLE, "word-region\nalignment\n(grounding)"),
        (10.0, BOTTOM - 0.35, "masked\nword"),
    ):
        axes.text(x, y, objective, color=GREEN, size=8.5, weight="bold", ha="center", va="center")

    axes.text(0.9, BOTTOM, wrapped(test.prompt, 24), ha="center", va="center", size=8)
    axes.text(11.6, BOTTOM, test.word, ha="center", va="center", size=12, weight="bold")
    for left in (0.05, 10.75):
        inset = axes.inset_axes((left, TOP - 0.85, 1.7, 1.7), transform=axes.transData)
        draw_picture(inset, test.picture)
    draw_boxes(inset, map(test.picture.to_pixels, test.boxes), GOLD_BOX)
    return figure
