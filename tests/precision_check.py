"""How far bfloat16 moves our scores. docs/speed.md reports the results.

    ./run python tests/precision_check.py encoders DIR   # the shipped model, on Flickr30K Entities
    ./run python tests/precision_check.py training       # the demo's OctoBERT, on generated scenes

It works on any processor, since it imitates the bfloat16 instructions if they are missing.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from scipy.stats import ttest_rel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from octobert import Study, load_model, score, score_differences
from octobert.core.precision import has_bfloat16
from octobert.inputs import FeatureCache
from octobert.metrics.evaluation import evaluate

PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution"}
PRODUCTS |= {"_scaled_dot_product_flash_attention_for_cpu"}
METRICS = ["hr@1", "log_ppl", "iou_all", "g_hr@1_all"]
SEEDS = 5


class ImitatedInstructions(TorchDispatchMode):
    """Multiply bfloat16 numbers, add them up in float32 and round once, as the hardware does.

    torch has an emulation of its own, which is many times slower.
    """

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, options = operation.overloadpacket.__name__, options or {}
        if name not in PRODUCTS or arguments[0].dtype != torch.bfloat16:
            return operation(*arguments, **options)
        arguments, options = tree_map_only(torch.Tensor, torch.Tensor.float, (arguments, options))
        result = operation(*arguments, **options)
        return (result[0].bfloat16(), *result[1:]) if "attention" in name else result.bfloat16()


def bfloat16_instructions():
    return nullcontext() if has_bfloat16() else ImitatedInstructions()


def report(exact, rounded):
    table = score_differences(rounded, exact).loc[METRICS].add_prefix("difference ")
    table.insert(0, "bfloat16", [score(rounded)[metric] for metric in METRICS])
    table.insert(0, "float32", [score(exact)[metric] for metric in METRICS])
    print(f"{len(exact):,} validation examples\n{table.round(4).to_string()}")


def encoders(folder, data):
    model, examples = load_model(), Study("shipped", data, folder).gova.validation

    def predictions(precision):
        features = FeatureCache(folder, model.settings, precision)
        features.fill([example.picture for example in examples], model.device)
        return evaluate(model, examples, features)

    exact = predictions(torch.float32)
    with bfloat16_instructions():
        rounded = predictions(torch.bfloat16)
    report(exact, rounded)
    moved = np.abs([a.log_prob - b.log_prob for a, b in zip(exact, rounded, strict=True)])
    print(f"One example's log-probability moves by {moved.mean():.3f}, at most {moved.max():.3f}")


def training(folder):
    """Train under several seeds in each precision, since two runs also differ by chance."""

    def scores(precision):
        rows = []
        for seed in range(SEEDS):
            changes = {"training.precision": precision, "seed": seed}
            study = Study("demo", out=folder, overrides=changes)
            rows.append(score(study.test(study.model(), study.gova.validation)))
        return pd.DataFrame(rows)[METRICS]

    exact = scores("float32")
    with bfloat16_instructions():
        rounded = scores("bfloat16")
    low, high = ttest_rel(rounded, exact).confidence_interval()
    table = pd.DataFrame({"float32": exact.mean(), "bfloat16": rounded.mean()})
    table = table.assign(difference=(rounded - exact).mean(), low=low, high=high)
    print(f"Means over {SEEDS} seeds, and 95% confidence intervals\n{table.round(4).to_string()}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"encoders": encoders, "training": training}[sys.argv[1]](Path(scratch), *sys.argv[2:])
