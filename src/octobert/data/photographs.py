"""Open image files, bytes and arrays as the upright RGB picture that a viewer shows."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, features
from PIL.JpegImagePlugin import JpegImageFile

from octobert.core.errors import InputError
from octobert.core.storage import expand_path

Photograph = str | Path | bytes | Image.Image | np.ndarray  # a file, its content, or pixels

MAX_PIXELS = 150_000_000
# Pillow would hand other formats, such as PostScript, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".png", ".webp")
SUFFIXES += (".avif", ".heic", ".heif", ".hif", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm")
TRANSPOSE = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # Pillow's, for each EXIF orientation
DRAFT_MARGIN = 3  # a JPEG that is decoded small keeps this many times the pixels asked for
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors write megabytes of XMP
Image.init()
with suppress(ImportError):  # a cluster's ready-made environment may lack it
    from pillow_heif import register_heif_opener

    register_heif_opener()


def open_image(source: Photograph | None, needed: tuple[int, int] | None = None) -> Image.Image:
    """Open an image as upright RGB on white. A large JPEG may be decoded nearer to `needed`."""
    with _opened(source) as image:
        if needed and image is not source:
            image.draft(None, (DRAFT_MARGIN * max(needed),) * 2)
        # Pillow's exif_transpose writes the other EXIF fields again, and fails on damaged ones.
        upright, turn = _decoded(image), _orientation(image)
        upright = upright.transpose(Image.Transpose(TRANSPOSE[turn])) if turn > 1 else upright
        if upright.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to 255
            photometric = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
            upright = _to_8_bits(upright, white_is_zero=photometric == 0)
        if upright.has_transparency_data:
            ground = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(ground, upright.convert("RGBA"))
        upright = upright.convert("RGB")
        upright.info.clear()  # or its orientation would be applied again
        return upright


def upright_size(source: Photograph | None) -> tuple[int, int]:
    """Return the width and height that a viewer shows, from the file's header."""
    with _opened(source) as image:
        # Pillow has turned a TIFF's size already.
        turned = _orientation(image) > 4 and image.format != "TIFF"
        return (image.height, image.width) if turned else image.size


def orientation(source: Photograph | None) -> int:
    """Return the EXIF orientation: 1 is upright as stored, and 5 to 8 lie on their side."""
    with _opened(source) as image:
        return _orientation(image)


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers ignore EXIF that they cannot parse
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


def _to_8_bits(image: Image.Image, white_is_zero: bool) -> Image.Image:
    levels = np.nan_to_num(np.asarray(image, np.float32))
    tops = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    top = next((top for top in tops if levels.max() <= top), levels.max())
    grey = (levels * 255 / top).round().clip(0).astype(np.uint8)
    return Image.fromarray(255 - grey if white_is_zero else grey)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype.kind == "f" and ((array >= 0) & (array <= 1)).all():
        array = (array * 255).round().astype(np.uint8)
    is_image = array.ndim == 2 or array.shape[2:] in ((3,), (4,))
    if array.dtype != np.uint8 or not is_image or not array.size:
        raise InputError(
            "An image array must be H×W, H×W×3 or H×W×4, of uint8 or of floats from 0 to 1. "
            f"This one is {array.shape}, of {array.dtype}."
        )
    return Image.fromarray(array)


def _without_damaged_metadata(file: BinaryIO) -> BinaryIO:
    """Drop a PNG's optional chunks whose checksums are wrong, as viewers do and Pillow does not."""
    if file.read(8) != PNG_SIGNATURE:
        return file
    chunks = [PNG_SIGNATURE]
    while length := file.read(4):
        body, checksum = file.read(4 + int.from_bytes(length)), file.read(4)
        if not body[:1].islower() or zlib.crc32(body) == int.from_bytes(checksum):
            chunks += length, body, checksum
    return BytesIO(b"".join(chunks))


def _decoded(image: Image.Image) -> Image.Image:
    """Decode an image. Accept a JPEG with no end marker if padding it changes no pixel."""
    try:
        image.load()
        return image
    except OSError:
        if not isinstance(image, JpegImageFile) or image.fp is None:
            raise
        image.fp.seek(0)
        content = image.fp.read().removesuffix(b"\xff")
        noise = b"".join(bytes([*range(254, 0, -7), 0xFF, 0xD0 + restart]) for restart in range(8))
        ended, padded = (JpegImageFile(BytesIO(content + s + b"\xff\xd9")) for s in (b"", noise))
        if ended.tobytes() != padded.tobytes():
            raise
        return ended


@contextmanager
def _opened(source: Photograph | None) -> Iterator[Image.Image]:
    if source is None:
        raise InputError("This image's photograph is not in the data folder")
    if not isinstance(source, Photograph):
        kinds = "a path, bytes, a PIL image or a NumPy array"
        raise InputError(f"A picture must be {kinds}, not {type(source).__name__}")
    source = _from_array(source) if isinstance(source, np.ndarray) else source
    name = source if isinstance(source, str | Path) else "The picture"
    too_large = InputError(f"{name}: has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            if isinstance(source, Image.Image):
                yield source
                return
            formats = [known for known in FORMATS if known in Image.OPEN]
            file = BytesIO(source) if isinstance(source, bytes) else expand_path(source).open("rb")
            with file, Image.open(_without_damaged_metadata(file), formats=formats) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise too_large
                yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        known = ", ".join(FORMATS)
        if "HEIF" not in Image.OPEN:
            known += "; HEIC needs `pip install pillow-heif`"
        if not features.check("avif"):  # as in conda-forge's build
            known += "; AVIF needs `pip install --force-reinstall pillow`"
        raise InputError(f"{name}: cannot be read as an image ({known})") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot be read as an image ({str(reason).strip()})") from error
