"""How long a run on pixels would take on a CPU, so that nobody starts the paper's by accident."""

import sys
import time
from functools import cache
from statistics import fmean

import torch

from octobert.errors import InputError
from octobert.pipeline.profiles import Profile

TRIAL_HOURS = 1
TOKENS, ASPECT, STRIDE = 17, 4 / 3, 32  # of a usual caption, photograph and backbone
BACKBONE_FLOPS = 8.2e9 / 224**2  # ResNet-50's, for each pixel
TEXT_LAYER = 7.1e6  # RoBERTa-base's weights
EFFICIENCY = 0.5  # a step's share of a large matrix product's rate, as `bench` measures it


def flops_per_caption(profile: Profile) -> float:
    """Roughly. Training costs 6 operations for each weight and each state that it is applied to."""
    model, training = profile.model, profile.training
    pixels = ASPECT * fmean(side**2 for side in training.augmentation.short_sides) * model.sees
    states = pixels / (STRIDE * model.stack) ** 2 + TOKENS
    layer = 4 * model.width**2 + 2 * model.width * model.feed_forward
    encoder = model.encoder_layers * states * (layer + 2 * states * model.width)
    decoder = model.object_layers * (model.queries * layer + 2 * states * model.width**2)
    text = TOKENS * (model.text.layers * TEXT_LAYER + model.text_layers * layer)
    return 6 * (encoder + decoder + text) + BACKBONE_FLOPS * pixels / training.captions_per_image


@cache
def _matmul_rate() -> float:
    matrix, seconds = torch.ones(1024, 1024), []
    for _ in range(5):
        started = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - started)
    return 2 * 1024**3 / min(seconds)


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


def check_duration(profile: Profile, device: torch.device) -> None:
    """Say how long a long run would take. Refuse it, unless the CPU was asked for by name."""
    if device.type != "cpu" or profile.model.image.square:
        return
    captions = profile.training.last_step * profile.training.batch_size
    hours = captions * flops_per_caption(profile) / (EFFICIENCY * _matmul_rate()) / 3600
    if hours > TRIAL_HOURS:
        length = f"{hours / 24:,.0f} days" if hours > 48 else f"{hours:.1f} hours"
        message = f"One run of {profile.name} would take roughly {length} on this CPU."
        if profile.runtime.device != "cpu":
            raise InputError(
                f"{message} torch finds no GPU. Give --device cpu to go on all the same, or "
                "--set training.steps=30 for a trial."
            )
        _say_once(message)
