"""The metrics' names as the paper prints them, and scores as text."""

import pandas as pd

HEADINGS = {
    "g_hr@1_all": "G-HR@1",
    "log_g_ppl_all": "log G-PPL",
    "hr@1": "HR@1",
    "log_ppl": "log PPL",
    "acc_all": "All-Acc",
    "iou_all": "All-IoU",
    "iou_any_pred": "Any-pred IoU",
}


def heading_with_arrow(metric: str) -> str:
    """Return a metric's name, with an arrow that points in the better direction."""
    return f"{HEADINGS[metric]} {'↓' if metric.startswith('log') else '↑'}"


def interval_row(tests: int, intervals: pd.DataFrame) -> dict[str, float]:
    """Flatten intervals into a row: `n`, and each metric with its `_low` and `_high` ends."""
    row: dict[str, float] = {"n": tests}
    for metric, (value, low, high) in intervals.iterrows():
        row |= {f"{metric}": value, f"{metric}_low": low, f"{metric}_high": high}
    return row


def format_score(row: pd.Series, metric: str) -> str:
    """Format a percentage, a logarithm or a cosine, with its confidence interval if it has one."""
    scale, digits = (1, 2) if metric.startswith(("log", "among", "gold", "errors")) else (100, 1)
    numbers = (row.get(metric + end) for end in ("", "_low", "_high"))
    value, low, high = ("" if pd.isna(x) else f"{x * scale:z.{digits}f}" for x in numbers)
    return f"{value} [{low}, {high}]" if low else value
