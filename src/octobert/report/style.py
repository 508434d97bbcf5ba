"""One look for all figures, in the Okabe-Ito palette, which colour-blind readers can tell apart."""

import seaborn as sns

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GREY = "#CC79A7", "#56B4E9", "#777777"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]
GOLD_BOX, PREDICTED_BOX = ORANGE, BLUE

# Each row of a table: its label, and the colour that it keeps in every figure.
MODELS = {
    "octobert": ("OctoBERT", BLUE),
    "checkpoint": ("Loaded checkpoint", SKY),
    "wrong-image": ("Control: wrong image", RED),
    "whole-image-box": ("Control: whole-image box", GREY),
    "unigram-guess": ("Control: unigram guess", PINK),
}


def use_style() -> None:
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
