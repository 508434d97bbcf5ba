"""Facts about a training run: its learning curves, its KL divergence, and its size."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlogy
from torch import nn

from octobert.baselines.detector import Detr
from octobert.core.hub import load_config
from octobert.core.settings import BLOBS
from octobert.inputs.backbone import Backbone
from octobert.pipeline.experiment import experiment
from octobert.pipeline.study import Study
from octobert.pipeline.variant_run import VariantRun
from octobert.pipeline.variants import variant_settings
from octobert.training.loader import BatchLoader


@experiment("curves")
def training_curve(study: Study, variant: str) -> pd.DataFrame:
    """Return a row for each logged step: the losses, the validation scores and `unigram_kl`."""
    run = study.run(variant)
    log = run.log()
    if variant_settings(study.profile, variant).probed:
        log = log.join(unigram_kl(study, run), how="outer")
    return log.reset_index()


def kl_bits(unigram: NDArray[np.float64], log_probs: ArrayLike) -> float:
    """Compute KL(unigram ‖ model) in bits, from the model's natural log-probabilities."""
    return (xlogy(unigram, unigram) - unigram * np.asarray(log_probs)).sum() / np.log(2)


def unigram_kl(study: Study, run: VariantRun) -> pd.Series:
    """Return the mean KL(unigram ‖ model) over masked validation tokens, at each probed step.

    KL is linear in the model's log-probabilities, so the trainer need log only their mean.
    """
    counts = study.dataset.token_counts[study.dataset.vocabulary.numpy()]
    probes = run.probes().reindex(columns=["mean_log_probs", "unigram_kl"])
    curve = probes["mean_log_probs"].map(partial(kl_bits, counts / counts.sum()), "ignore")
    return probes["unigram_kl"].fillna(curve)  # release 0.2 logged the KL itself


@experiment("sizes")
def count_size(study: Study, variant: str) -> pd.DataFrame:
    """Count a model's parameters, and the images and captions that it was trained on."""
    run = study.run(variant)
    settings, model, examples = run.profile.model, run.untrained(), study.dataset.examples
    parts: list[nn.Module] = [model]
    if settings.detector:
        blobs = settings.detector.name == BLOBS
        parts.append(Backbone(settings.backbone) if blobs else Detr(settings.detector))

    # A short run may not get through the corpus, so we replay the order of its batches.
    loader, read = BatchLoader(examples, run.profile, None), set[int]()
    for step in range(run.trained_steps):
        read |= {index for index, _ in loader.plan(step) if index < len(examples)}
        if len(read) == len(examples):
            break

    layers = settings.encoder_layers
    if settings.architecture == "octobert":
        layers += settings.object_layers + settings.text_layers
    row = {
        "layers": layers,
        "vocabulary": len(model.word_head.vocabulary),
        "released_layers": load_config(settings.text.name).num_hidden_layers,
        "parameters": sum(p.numel() for part in parts for p in part.parameters()),
        "trained": sum(p.numel() for p in model.parameters() if p.requires_grad),
        "steps": run.trained_steps,
        "images": len({examples[index].picture.id for index in read}) if settings.sees else 0,
        "captions": len(read),
    }
    return pd.DataFrame([row])
