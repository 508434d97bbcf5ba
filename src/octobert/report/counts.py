"""Counting a variant's parameters, and the data that it trained on."""

from torch import nn

from octobert.model.backbone import Backbone
from octobert.model.baselines.detector import Detr
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_profile
from octobert.settings import BLOBS
from octobert.training.stream import Stream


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


def count_data(study: Study, variant: str) -> dict[str, int]:
    """Its `steps`, and the distinct `images` and `captions` in their batches."""
    profile = variant_profile(study.profile, variant)
    stream, read = Stream(study.examples, profile, None), set()
    for step in range(len(stream)):
        read |= {index for index, _ in stream.plan(step)}
        if len(read) == len(study.examples):
            break
    images = {study.examples[index].picture.id for index in read} if profile.model.sees else set()
    return {"steps": len(stream), "images": len(images), "captions": len(read)}
