"""Every way of saving a picture gives the picture that a viewer shows."""

import numpy as np
import pytest
from PIL import Image

from octobert.data import photographs
from octobert.data.photographs import open_image, upright_size
from octobert.errors import InputError

# Dark in its top left quarter, light elsewhere, and as thin as a panorama.
LEVELS = np.full((40, 500), 200, np.uint8)
LEVELS[:20, :250] = 50
GREY = Image.fromarray(LEVELS)
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # the `transpose` that each EXIF value undoes


def assert_is_the_picture(path):
    image = open_image(path)
    assert (image.mode, image.size, upright_size(path)) == ("RGB", (500, 40), (500, 40))
    assert np.abs(np.asarray(image) - LEVELS[..., None].astype(float)).mean() < 2


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", GREY),
        ("palette.gif", GREY.convert("RGB").quantize()),
        ("palette.png", GREY.convert("RGB").quantize()),
        ("alpha.png", GREY.convert("RGBA")),
        ("grey alpha.png", GREY.convert("LA")),
        ("print.jpg", GREY.convert("CMYK")),
        ("deep.png", Image.fromarray(LEVELS.astype(np.uint16) * 257)),
        ("deep.tiff", Image.fromarray(LEVELS.astype(np.int32) * 257)),
        ("float.tiff", Image.fromarray(LEVELS.astype(np.float32) / 255)),
        ("web.webp", GREY.convert("RGB")),
        ("Café {0} 1.JPG", GREY.convert("RGB")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_modes_and_formats(tmp_path, name, image):
    image.save(tmp_path / name)
    assert_is_the_picture(tmp_path / name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_rotation(tmp_path, orientation, suffix):
    (exif := Image.Exif())[274] = orientation
    path = tmp_path / f"turned.{suffix}"
    GREY.convert("RGB").transpose(STORED[orientation]).save(path, exif=exif)
    assert_is_the_picture(path)


def test_transparency_shows_white_and_not_the_colour_under_it(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert open_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_a_large_jpeg_is_decoded_small_and_keeps_its_true_size(tmp_path):
    GREY.resize((4000, 3000)).save(path := tmp_path / "large.jpg")
    assert (open_image(path, (196, 196)).size, upright_size(path)) == ((1000, 750), (4000, 3000))


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.webp"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_picture_is_named(tmp_path, name, kept):
    Image.effect_noise((200, 200), 60).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        open_image(path, (1, 1))


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    assert side**2 > photographs.MAX_PIXELS
    (path := tmp_path / "huge.ppm").write_bytes(b"P5 %d %d 255 " % (side, side))
    with pytest.raises(InputError, match="huge.ppm: has more than the limit of 150,000,000 pixels"):
        open_image(path)
