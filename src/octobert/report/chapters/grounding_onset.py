"""The table and the figure of the extension that varies when grounding starts."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from octobert.report.figures import draw_curve
from octobert.report.tables import score_columns


def onset_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Lay out a row for each window of grounding."""
    columns = {}
    for split, own in scores.set_index(["from", "to"]).groupby("split"):
        cells = score_columns(own, "iou_all", "log_ppl")
        columns[f"{str(split).title()} All-IoU ↑"] = cells["All-IoU"]
        columns[f"{str(split).title()} log PPL ↓"] = cells["log PPL"]
    text = pd.DataFrame(columns).sort_values(["to", "from"], ascending=[False, True])
    windows = [f"{start:.0%} to {end:.0%}" for start, end in text.index]
    return text.set_axis(windows).reset_index(names="Steps with grounding")


def draw_onsets(scores: pd.DataFrame) -> Figure:
    """Draw All-IoU and log PPL against the fraction of steps that have the grounding losses."""
    scores = scores.assign(amount=scores["to"] - scores["from"])
    early_label = "grounded in the first quarter alone"
    figure, grid = plt.subplots(2, 2, figsize=(8, 5), sharex=True)
    for row, (split, own) in zip(grid, scores.groupby("split"), strict=True):
        late, early = own.query("to == 1"), own.query("to < 1")
        for axes, metric in zip(row, ["iou_all", "log_ppl"], strict=True):
            draw_curve(axes, late, "amount", metric, "octobert", "grounded until the end")
            hollow = {"marker": "s", "markersize": 8, "markerfacecolor": "none"}
            draw_curve(axes, early, "amount", metric, "before", early_label, **hollow)
            axes.set(title=f"{str(split).title()} words", xlim=(0, 1.05))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    plt.setp(grid[1], xlabel="fraction of the steps with grounding")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
