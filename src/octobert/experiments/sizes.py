"""Counting a variant's parameters, and the data that it trained on."""

import pandas as pd
from torch import nn

from octobert.baselines.detector import Detr
from octobert.hub import load_config
from octobert.model.backbone import Backbone
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_profile
from octobert.settings import BLOBS
from octobert.training.loader import BatchLoader


def count_parameters(study: Study, variant: str) -> dict[str, int]:
    """All its `parameters`, frozen encoders and detector included, and those that are `trained`."""
    model = study.untrained(variant)
    parts: list[nn.Module] = [model]
    if detector := model.settings.detector:
        blobs = detector.name == BLOBS
        parts.append(Backbone(model.settings.backbone) if blobs else Detr(detector))
    return {
        "parameters": sum(p.numel() for part in parts for p in part.parameters()),
        "trained": sum(p.numel() for p in model.parameters() if p.requires_grad),
    }


def count_data(study: Study, variant: str, steps: int | None = None) -> dict[str, int]:
    """Its `steps`, and the distinct `images` and `captions` in their batches."""
    profile = variant_profile(study.profile, variant)
    stream, read = BatchLoader(study.examples, profile, None), set()
    steps = steps or len(stream)
    for step in range(steps):
        read |= {index for index, _ in stream.plan(step)}
        if len(read) == len(study.examples):
            break
    images = {study.examples[index].picture.id for index in read} if profile.model.sees else set()
    return {"steps": steps, "images": len(images), "captions": len(read)}


def sizes(study: Study, variant: str) -> pd.DataFrame:
    """One row: those counts, the depth above the encoders, and the word head's vocabulary."""
    model = variant_profile(study.profile, variant).model
    decoders = model.object_layers + model.text_layers if model.architecture == "octobert" else 0
    row = {
        "layers": model.encoder_layers + decoders,
        "vocabulary": len(study.vocabulary if model.vocabulary == "corpus" else study.tokeniser),
        "released_layers": load_config(model.text.name).num_hidden_layers,
    }
    data = count_data(study, variant, study.trained_steps(variant))
    return pd.DataFrame([row | count_parameters(study, variant) | data])
