"""Crop and resize images for the backbone."""

from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from octobert.core.settings import Augmentation, ImageSettings
from octobert.core.storage import expand_path
from octobert.data.photographs import Photograph, open_image, upright_size
from octobert.data.records import Box, Picture

WHOLE_IMAGE: Box = (0.0, 0.0, 1.0, 1.0)
SMALLEST_CROP = 0.6  # of each side


class View(NamedTuple):
    """The crop that the backbone sees, in fractions of the image, and its size in pixels."""

    height: int
    width: int
    crop: Box = WHOLE_IMAGE


def picture_of(source: Photograph) -> Picture:
    """Make a Picture of an image outside any corpus. One in memory is named after its content."""
    if isinstance(source, str | Path):
        path = expand_path(source)
        return Picture(path.name, path, *upright_size(path), "test")
    if not isinstance(source, bytes):
        open_image(source).save(copy := BytesIO(), "PPM")  # lossless, and safe from later edits
        source = copy.getvalue()
    return Picture(sha256(source).hexdigest()[:12], None, *upright_size(source), "test", source)


def read_pixels(picture: Picture, view: View) -> Tensor:
    """Read a view of an image as (height, width, 3) bytes."""
    needed = (view.width, view.height) if view.crop == WHOLE_IMAGE else None
    return cut(open_image(picture.source, needed), view)


def cut(image: Image.Image, view: View) -> Tensor:
    """Crop and resize an image to (height, width, 3) bytes."""
    x0, y0, x1, y1 = view.crop
    region = x0 * image.width, y0 * image.height, x1 * image.width, y1 * image.height
    resized = image.resize((view.width, view.height), Image.Resampling.BICUBIC, region)
    return torch.from_numpy(np.array(resized))


def whole_view(picture: Picture, settings: ImageSettings) -> View:
    """Return the uncropped view that is used in evaluation."""
    if settings.square:
        return View(settings.square, settings.square)
    return _scaled(picture, WHOLE_IMAGE, settings.short_side, settings.long_side)


def random_view(
    picture: Picture,
    boxes: NDArray[np.float32],
    settings: ImageSettings,
    augmentation: Augmentation,
    rng: np.random.Generator,
) -> View:
    """Sample the paper's augmentation: a scale, sometimes after a crop that keeps every box."""
    crop = WHOLE_IMAGE
    if rng.random() < augmentation.crop:
        sides = rng.uniform(SMALLEST_CROP, 1, size=2)
        corner = rng.uniform(0, 1 - sides)
        kept = np.vstack([np.concatenate([corner, corner + sides]), boxes]).clip(0, 1)
        crop = (*kept[:, :2].min(axis=0).tolist(), *kept[:, 2:].max(axis=0).tolist())
    return _scaled(picture, crop, int(rng.choice(augmentation.short_sides)), settings.long_side)


def boxes_in_crop(boxes: NDArray[np.float32], crop: Box) -> NDArray[np.float32]:
    """Convert boxes from fractions of the image to fractions of a crop."""
    x0, y0, x1, y1 = crop
    return ((boxes - [x0, y0, x0, y0]) / ([x1 - x0, y1 - y0] * 2)).astype(np.float32)


def _scaled(picture: Picture, crop: Box, short_side: int, long_side: int) -> View:
    x0, y0, x1, y1 = picture.to_pixels(crop)
    width, height = x1 - x0, y1 - y0
    scale = min(short_side / min(width, height), long_side / max(width, height))
    return View(max(round(height * scale), 1), max(round(width * scale), 1), crop)
