"""The frozen image encoder: pixels in, a grid of feature vectors out."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.image_processing_base import ImageProcessingMixin

from octobert.core.errors import InputError
from octobert.core.hub import REVISIONS, from_hub, load_transformer
from octobert.core.settings import BackboneSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
IMAGENET = IMAGENET_MEAN, IMAGENET_STD
MAX_LEADING_TOKENS = 16  # class and register tokens, which come before a ViT's patches
PIXEL_STEP = 128  # on a GPU, each side of an image is padded to a multiple of this
BAD_MODEL = AttributeError, LookupError, RuntimeError, TypeError, ValueError


def colour_histograms(pixels: Tensor, grid: tuple[int, int], bins: int) -> Tensor:
    """Describe each image patch by a soft RGB histogram, as (batch, bins³, rows, columns).

    Backbones learn to ignore colour, yet a fifth of the paper's test words are colours. The square
    root and the scale give every histogram a root mean square of 1.
    """
    pixels = F.adaptive_avg_pool2d(pixels, (4 * grid[0], 4 * grid[1]))
    centres = torch.arange(bins, device=pixels.device).view(bins, 1, 1)
    red, green, blue = (1 - (pixels[:, :, None] * (bins - 1) - centres).abs()).relu().unbind(1)
    joint = red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None, :]
    return (F.avg_pool2d(joint.flatten(1, 3), 4) * bins**3).sqrt()


def pixel_statistics(settings: BackboneSettings) -> tuple[Sequence[float], Sequence[float]]:
    """Look up the mean and standard deviation by which a backbone normalises each colour."""
    name = settings.name
    unstated = Path(name).is_dir() and not any(Path(name).glob("*processor_config.json"))
    if settings.imagenet_statistics or unstated:
        return IMAGENET
    if name.startswith("timm/"):
        config = _timm_config(name)
        return tuple(config.mean), tuple(config.std)
    read = ImageProcessingMixin.get_image_processor_dict
    stated, _ = from_hub(name, partial(read, name, revision=REVISIONS.get(name)))
    if not stated.get("do_normalize", True):
        return (0, 0, 0), (1, 1, 1)
    mean, std = stated.get("image_mean", IMAGENET_MEAN), stated.get("image_std", IMAGENET_STD)
    return tuple(mean), tuple(std)


def _timm_config(name: str) -> Any:
    architecture = name.removeprefix("timm/")
    with suppress(RuntimeError):  # which timm raises for an unknown tag
        if timm.is_model(architecture):
            return timm.get_pretrained_cfg(architecture) or timm.models.PretrainedCfg()
    raise InputError(f"{name}: timm has no such model")


class Backbone(nn.Module):
    """A `timm/…` model, or an image model of transformers. It never trains."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.settings = settings
        self.is_timm = settings.name.startswith("timm/")
        self.body: Any
        with self._refusing("it could not be built"):
            self.channels: int = self._from_timm() if self.is_timm else self._from_transformers()
        self.channels *= 2 if settings.earlier_layer else 1
        self.channels += settings.colour_bins**3
        for name, values in zip(("mean", "std"), pixel_statistics(settings), strict=True):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)
        self.requires_grad_(False).eval()

    def _from_timm(self) -> int:
        name, stage = self.settings.name, self.settings.stage
        config, revision = _timm_config(name), REVISIONS.get(name)
        self.fixed_size = config.input_size[1:] if config.fixed_input_size else None
        create = partial(
            timm.create_model,
            name.removeprefix("timm/"),
            self.settings.pretrained,
            pretrained_cfg_overlay={"hf_hub_id": f"{name}@{revision}"} if revision else None,
            features_only=True,
            out_indices=[stage],
        )
        with self._refusing(f"it gives no feature map at stage {stage}"):
            self.body = from_hub(name, create).to(memory_format=torch.channels_last)
            return self.body.feature_info.channels()[0]

    def _from_transformers(self) -> int:
        whole = load_transformer(self.settings.name, self.settings.pretrained)
        self.body = getattr(whole, "vision_model", whole)  # models such as CLIP also encode text
        config, arguments = self.body.config, signature(self.body.forward).parameters
        if "pixel_values" not in arguments or getattr(config, "mask_ratio", False):
            raise InputError(
                f"{self.settings.name}: is no model that turns a whole image into a grid"
            )
        can_interpolate = "interpolate_pos_encoding" in arguments
        self.options = {"interpolate_pos_encoding": True} if can_interpolate else {}
        if self.settings.earlier_layer:
            self.options["output_hidden_states"] = True
        return config.hidden_sizes[-1] if hasattr(config, "hidden_sizes") else config.hidden_size

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # batch statistics stay frozen too

    @torch.no_grad()
    def forward(self, pixels: Tensor) -> Tensor:
        """Turn (batch, height, width, 3) bytes into (batch, rows, columns, channels) features."""
        pixels = pixels.movedim(-1, 1) / 255  # channels-last in memory, which convolutions prefer
        grids = self._grids((pixels - self.mean) / self.std)
        if self.settings.normalise:
            grids = [F.layer_norm(g.movedim(1, -1), g.shape[1:2]).movedim(-1, 1) for g in grids]
        if self.settings.colour_bins:
            *_, rows, columns = grids[0].shape
            grids.insert(1, colour_histograms(pixels, (rows, columns), self.settings.colour_bins))
        features = torch.cat(grids, dim=1) if len(grids) > 1 else grids[0]
        return features.movedim(1, -1)

    @property
    def can_pad(self) -> bool:
        """Whether `forward_padded` is exact. It is for a plain ResNet, whose layers are local."""
        plain = re.fullmatch(r"timm/resnet\d+(\..*)?", self.settings.name)
        return bool(plain) and not self.settings.colour_bins

    def forward_padded(self, images: list[Tensor]) -> list[Tensor]:
        """Encode images in one pass, padded to one of a few sizes, since cuDNN plans for each.

        The padding is set to zero before every convolution and pooling layer, so each image gets
        the features that it would get alone.
        """
        sizes = [image.shape[:2] for image in images]
        height = math.ceil(max(rows for rows, _ in sizes) / PIXEL_STEP) * PIXEL_STEP
        width = math.ceil(max(columns for _, columns in sizes) / PIXEL_STEP) * PIXEL_STEP
        pixels = images[0].new_zeros(len(images), height, width, 3)
        inside = torch.zeros_like(pixels[:, None, ..., 0], dtype=torch.bool)
        for place, (rows, columns) in enumerate(sizes):
            pixels[place, :rows, :columns] = images[place]
            inside[place, :, :rows, :columns].fill_(True)

        def zero_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            stride = height // inputs[0].shape[2]
            return inputs[0] * inside[..., ::stride, ::stride]

        with ExitStack() as hooks:
            for module in self.body.modules():
                if getattr(module, "kernel_size", 1) not in (1, (1, 1)):
                    hooks.enter_context(module.register_forward_pre_hook(zero_padding))
            grids = self(pixels)
        stride = height // grids.shape[1]
        return [
            grid[: math.ceil(rows / stride), : math.ceil(columns / stride)]
            for grid, (rows, columns) in zip(grids, sizes, strict=True)
        ]

    def _grids(self, pixels: Tensor) -> list[Tensor]:
        """Return the (batch, channels, rows, columns) output, and that of any `earlier_layer`."""
        if self.is_timm:
            if self.fixed_size and pixels.shape[-2:] != self.fixed_size:
                pixels = F.interpolate(pixels, self.fixed_size, mode="bicubic", antialias=True)
            (grid,) = self.body(pixels)
            return [grid.movedim(-1, 1) if getattr(self.body, "output_fmt", "") == "NHWC" else grid]
        output = self.body(pixel_values=pixels, **self.options)
        layers = [output.last_hidden_state]
        if self.settings.earlier_layer:
            layers.append(output.hidden_states[self.settings.earlier_layer])
        return [self._as_grid(states, pixels.shape[-2:]) for states in layers]

    def _as_grid(self, states: Tensor, sides: Sequence[int]) -> Tensor:
        """Arrange a transformer's sequence of states as a grid, given the image's sides."""
        if states.ndim == 4:
            return states
        config = self.body.config
        if stages := len(getattr(config, "depths", ())):  # Swin pads, and halves at each stage
            stride = config.patch_size * 2 ** (stages - 1)
            rows, columns = (math.ceil(side / stride) for side in sides)
        else:
            rows, columns = (side // config.patch_size for side in sides)
        leading = states.shape[1] - rows * columns  # class and register tokens
        assert 0 <= leading <= MAX_LEADING_TOKENS, f"{states.shape[1]} states"
        return states[:, leading:].transpose(1, 2).unflatten(2, (rows, columns))

    @contextmanager
    def _refusing(self, fault: str) -> Iterator[None]:
        """Turn a library's complaint about an unsuitable model into an `InputError`."""
        try:
            yield
        except (AssertionError, *BAD_MODEL) as error:
            cause = str(error).strip().partition("\n")[0][:120]
            raise InputError(
                f"{self.settings.name}: cannot be the backbone, as {fault} ({cause})"
            ) from error


@cache
def check_backbone(settings: BackboneSettings, side: int) -> None:
    """Refuse a model that gives no grid of its stated width for squares of `side` pixels."""
    with torch.random.fork_rng([]):
        backbone = Backbone(settings)
    with backbone._refusing(f"it gives no grid of features for {side}×{side} pixels"):
        grid = backbone(torch.zeros(1, side, side, 3, dtype=torch.uint8))
        assert grid.ndim == 4 and grid.numel() and grid.shape[-1] == backbone.channels, grid.shape
