"""The figure and the tables of chapter 6, on the ablations."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from octobert.core.settings import Profile
from octobert.pipeline.study import Study
from octobert.report.figures import COLOURS, LABELS
from octobert.report.notebook import display_table, show_table
from octobert.report.tables import score_columns, whole

PAPER_LOWEST_STEP = 100  # all five curves of the paper's Figure 9 are lowest near this step


def show_sizes(sizes: pd.DataFrame) -> None:
    """Display each model's depth and its numbers of parameters."""
    headings = {"layers": "Layers", "parameters": "Parameters", "trained": "Trained parameters"}
    text = sizes.map(whole).rename(index=LABELS, columns=headings)
    display_table(text.reset_index(names="Model"))


def draw_figure_9(
    probes: pd.DataFrame, without_warmup: pd.DataFrame, models: Sequence[str], profile: Profile
) -> Figure:
    """Draw each model's KL divergence against the step, with and without the warm-up."""
    figure, row = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, width_ratios=[3, 2])
    panels = {"With the usual warm-up": probes, "With no warm-up": without_warmup}
    for axes, (title, table) in zip(row, panels.items(), strict=True):
        for model, marker in zip(models, "os^DvP", strict=False):
            kl, colour = (
                table[table["model"] == model].groupby("step")["unigram_kl"],
                COLOURS[model],
            )
            axes.plot(kl.mean(), marker=marker, markersize=3, color=colour, label=LABELS[model])
            axes.fill_between(kl.min().index, kl.min(), kl.max(), color=colour, alpha=0.15, lw=0)
        axes.set(xscale="log", xlabel="training step", title=title)

    left, training = row[0], profile.training
    if training.warmup:
        left.axvspan(1, training.step_at(training.warmup), color="0.94", zorder=0, label="warm-up")
    left.axvline(PAPER_LOWEST_STEP, color="black", ls=":", lw=1, label="lowest KL in the paper")
    left.set(ylabel="KL(unigram ‖ model), bits", ylim=(0, None))
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def show_ablations(study: Study, numbers: pd.DataFrame, last_probe: int) -> None:
    """Save and display the table `ablations`, from `numbers` with a row for each model."""
    arrows = {"HR@1": "HR@1 ↑", "log PPL": "log PPL ↓"}
    curves = {
        "Lowest KL at step": numbers["lowest_at"].map(whole),
        "KL starts to rise at step": numbers["leaves_at"].map(whole),
        f"KL at step {last_probe:,}": numbers["last_kl"].map("{:.2f}".format),
    }
    means = score_columns(numbers[["hr@1", "log_ppl"]], "hr@1", "log_ppl")
    intervals = score_columns(numbers, "hr@1", "log_ppl")
    text, details = (
        table.rename(index=LABELS, columns=arrows).reset_index(
            names=f"Model ({study.profile.name})"
        )
        for table in (
            pd.DataFrame(curves).join(means),
            intervals.assign(**{"Training steps": numbers["steps"].map(whole)}),
        )
    )
    saved = numbers.reset_index().assign(source=study.profile.name)
    show_table(study, "ablations", saved, text, details)
