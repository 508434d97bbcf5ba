"""One look for all figures, in the Okabe-Ito palette, which colour-blind readers can tell apart."""

from collections.abc import Iterable
from itertools import cycle

import seaborn as sns
from matplotlib.figure import Figure

from octobert.pipeline.variants import TABLE

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#777777", "#000000"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]
VARIANT_COLOURS = ["#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#663300"]  # mostly Tol's
GOLD_BOX, PREDICTED_BOX = ORANGE, BLUE
_NAMED = {"blue": BLUE, "orange": ORANGE, "green": GREEN, "red": RED, "pink": PINK, "sky": SKY}
_NAMED |= {"grey": GREY, "black": BLACK}

# Each row of a table: its label, and the colour that it keeps in every figure.
_MODELS = {
    **{name: (variant.label, _NAMED[variant.colour]) for name, variant in TABLE.items()},
    "checkpoint": ("Loaded checkpoint", BLUE),
    "octobert-short": ("OctoBERT", BLUE),
    "localiser-told": ("Localiser, told the word", RED),
    "produce-and-localize": ("Produce-and-Localize", RED),
    "wrong-image": ("Control: wrong image", GREY),
    "whole-image-box": ("Control: whole-image box", GREY),
    "unigram-guess": ("Control: unigram guess", GREY),
    "transfer": ("TRANSFER", GREEN),
    "transfer-calibrated": ("TRANSFER, calibrated", GREEN),
    "wac": ("WAC", ORANGE),
    "wac-top5": ("WAC, projected from 5", ORANGE),
    "wac-top5-calibrated": ("WAC, projected from 5, calibrated", ORANGE),
    "wac-top10": ("WAC, projected from 10", ORANGE),
    "sim-wap-calibrated": ("SIM-WAP, calibrated", BLUE),
    "sim-wap+transfer": ("SIM-WAP and TRANSFER", GREY),
    "sim-wap+wac": ("SIM-WAP and WAC", GREY),
    "transfer+wac": ("TRANSFER and WAC", GREY),
    "wac+transfer+sim-wap": ("All three", GREY),
    "most-frequent": ("Control: most frequent", GREY),
    "sim-wap": ("SIM-WAP", BLUE),
    "sim-wap-raw": ("SIM-WAP, not standardised", SKY),
    "before": ("Before any lesson", GREY),
    "recipe": ("The paper's recipe", RED),
    "rehearsal": ("That recipe, told the word, with replay", ORANGE),
    "rows": ("Rows, from shots alone", SKY),
    "rows+text": ("Rows, with the embedding", GREEN),
    "rows+reader": ("Rows, with the embedding and the reader", BLUE),
    "chance": ("Control: chance", GREY),
    # These names are for the paper's rows alone.
    "roberta": ("RoBERTa", GREY),
    "roberta-ft": ("RoBERTa (FT)", GREY),
    "vilt": ("ViLT", GREY),
    "mdetr": ("MDETR", GREY),
    "vilt+mdetr": ("ViLT+MDETR", GREY),
    "visualbert": ("VisualBERT", GREY),
    "visualbert-ft": ("VisualBERT (FT)", GREY),
}
LABELS = {model: label for model, (label, _) in _MODELS.items()}
COLOURS = {model: colour for model, (_, colour) in _MODELS.items()}


def use_style(variants: Iterable[str] = ()) -> None:
    """Set Matplotlib's look, and give each of a profile's own variants a label and a colour."""
    for name, colour in zip(variants, cycle(VARIANT_COLOURS)):
        LABELS[name], COLOURS[name] = name, colour
    sns.set_theme(
        "paper",
        "ticks",
        PALETTE,
        rc={
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "legend.frameon": False,
            "savefig.bbox": "tight",
            "text.parse_math": False,  # a caption with two dollar signs is not an equation
        },
    )


def plain_log_ticks(figure: Figure) -> None:
    """Matplotlib writes powers of ten as equations, which our style would show as their source."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_formatter("{x:,g}")
                axis.set_minor_formatter("")
