"""GOVA's metrics, their confidence intervals, and the files that hold predictions and results.

The names here need no torch. `metrics.evaluation` runs a model on test examples.
"""

from octobert.metrics.answers import read_answers, write_tests
from octobert.metrics.intervals import estimate, seed_interval, shared_seeds
from octobert.metrics.scores import (
    PROTOCOLS,
    iou_all,
    iou_any,
    iou_any_pred,
    item_metrics,
    item_scores,
    log_g_ppl,
    resample,
    with_log_g_ppl,
)
