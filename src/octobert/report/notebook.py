"""The first and the most repeated steps of every notebook."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from IPython import get_ipython
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from octobert.errors import InputError
from octobert.report.style import use_style
from octobert.study import Study

PARAMETERS = ("profile", "data", "out", "seed", "overrides")


def start(
    profile: str,
    data: str | Path | None,
    out: str | Path | None,
    seed: int | None,
    overrides: Mapping[str, Any] | None,
) -> Study:
    """Open the study that a notebook's parameters describe, and set the figures' style."""
    if shell := get_ipython():
        check_parameters(shell.user_ns["In"])
    use_style()
    return Study(profile, data, out, seed, overrides)


def check_parameters(cells: Iterable[str]) -> None:
    """papermill injects a misspelt parameter without failing, so read the cell that it wrote."""
    for cell in cells:
        if cell.startswith("# Parameters\n"):
            for node in ast.walk(ast.parse(cell)):
                assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                if isinstance(node, ast.Name) and assigned and node.id not in PARAMETERS:
                    raise InputError(f"No parameter {node.id!r}. They are {', '.join(PARAMETERS)}.")


def say(text: str) -> None:
    """A sentence whose numbers were computed, so that it stays true under every profile."""
    display(Markdown(text))


def show(study: Study, figure: Figure, name: str = "", pictures: bool = False) -> None:
    """Mark a figure with its profile and display it. With a `name`, save it as PNG and PDF.

    A figure with `pictures` or captions of a real corpus goes to `private/`, which is never
    published: they are not ours to share.
    """
    source = "generated scenes" if study.data is None else "Flickr30K Entities"
    note = f"profile {study.profile.name}, {source}"
    figure.text(1, 0, note, ha="right", va="top", color="grey", size=7)
    if name:
        folder = study.figures / "private" if pictures and study.data else study.figures
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=130)
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    display(figure)
    plt.close(figure)
