"""The frozen image encoder: pixels in, a grid of feature vectors out."""

from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.errors import InputError
from octobert.hub import REVISIONS, fetching, load_transformer
from octobert.settings import BackboneSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def colour_histograms(pixels: Tensor, grid: tuple[int, int], bins: int) -> Tensor:
    """The colours of each cell as a soft RGB histogram: (batch, bins³, rows, columns).

    Backbones learn to ignore colour, yet a fifth of the paper's test words are colours. The square
    root and the scale give every histogram a root mean square of 1.
    """
    pixels = F.adaptive_avg_pool2d(pixels, (4 * grid[0], 4 * grid[1]))
    centres = torch.arange(bins, device=pixels.device).view(bins, 1, 1)
    red, green, blue = (1 - (pixels[:, :, None] * (bins - 1) - centres).abs()).relu().unbind(1)
    joint = red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None, :]
    return (F.avg_pool2d(joint.flatten(1, 3), 4) * bins**3).sqrt()


class Backbone(nn.Module):
    """A `timm/…` model, or a DINOv2-style vision transformer from transformers. It never trains."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.settings = settings
        self.is_timm = settings.name.startswith("timm/")
        self.body: Any
        if self.is_timm:
            name, stages = settings.name.removeprefix("timm/"), [settings.stage]
            if not timm.is_model(name):
                raise InputError(f"{settings.name}: timm has no such model")
            revision = REVISIONS.get(settings.name)
            source = {"hf_hub_id": f"{settings.name}@{revision}"} if revision else None
            with fetching(settings.name):
                self.body = timm.create_model(
                    name,
                    settings.pretrained,
                    pretrained_cfg_overlay=source,
                    features_only=True,
                    out_indices=stages,
                ).to(memory_format=torch.channels_last)
            self.channels: int = self.body.feature_info.channels()[0]
        else:
            self.body = load_transformer(settings.name, settings.pretrained)
            self.channels = self.body.config.hidden_size
        self.channels += settings.colour_bins**3
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # batch statistics stay frozen too

    @torch.no_grad()
    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, height, width, 3) bytes to (batch, rows, columns, channels)."""
        pixels = pixels.movedim(-1, 1) / 255  # channels-last in memory, which convolutions prefer
        standardised = (pixels - self.mean) / self.std
        if self.is_timm:
            features = self.body(standardised)[0]
        else:
            rows, columns = (side // self.body.config.patch_size for side in pixels.shape[-2:])
            patches = self.body(standardised).last_hidden_state[:, -rows * columns :]
            features = patches.transpose(1, 2).unflatten(2, (rows, columns))
        if self.settings.normalise:
            features = F.layer_norm(features.movedim(1, -1), features.shape[1:2]).movedim(-1, 1)
        if self.settings.colour_bins:
            colours = colour_histograms(pixels, features.shape[-2:], self.settings.colour_bins)
            features = torch.cat([features, colours], dim=1)
        return features.movedim(1, -1)
