"""Every way of saving a picture gives the picture that a viewer shows."""

import struct

import numpy as np
import pytest
from PIL import Image, features

from octobert import InputError
from octobert.data import open_image, photographs
from octobert.data.photographs import upright_size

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


@pytest.mark.parametrize("suffix", ["jpg", "jfif", "png", "webp", "tiff", "heic", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_rotation(tmp_path, orientation, suffix):
    if suffix == "avif" and not features.check("avif"):
        pytest.skip("this build of Pillow lacks AVIF")
    (exif := Image.Exif())[274] = orientation
    path = tmp_path / f"turned.{suffix}"
    GREY.convert("RGB").transpose(STORED[orientation]).save(path, exif=exif.tobytes())
    assert_is_the_picture(path)
    assert_is_the_picture(open_image(path))
    assert path.suffix in photographs.SUFFIXES


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_exif_does_not_stop_a_photograph(tmp_path, suffix):
    top = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + struct.pack("<HHII", 274, 3, 1, 6)
    gps = struct.pack("<HHIII", 34853, 4, 1, 38, 0) + struct.pack("<HHHIII", 1, 5, 2, 2, 48, 0)
    GREY.transpose(STORED[6]).save(path := tmp_path / f"a.{suffix}", exif=top + gps)
    assert_is_the_picture(path)
    for junk in (b"Exif\0\0not a directory", b"Exif\0\0II*\0\x08"):
        GREY.save(path, exif=junk)
        assert_is_the_picture(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    noise = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", **options)
    whole, content = open_image(path), path.read_bytes()
    path.write_bytes(content[:-2])
    assert open_image(path) == open_image(content[:-2]) == open_image(content[:-1]) == whole
    restart = [content.index(b"\xff\xd1")] if "restart_marker_rows" in options else []
    last_scan = content.rindex(b"\xff\xda") + 20
    for end in [*range(len(content) - 20, last_scan, -37), *restart]:
        with pytest.raises(InputError, match="cannot be read"):
            open_image(content[:end], (1, 1))


def test_a_missing_decoder_is_named(tmp_path, monkeypatch):
    GREY.save(path := tmp_path / "phone.heic")
    monkeypatch.delitem(Image.OPEN, "HEIF")
    monkeypatch.setattr(features, "check", lambda name: False)
    with pytest.raises(InputError, match="HEIC needs `pip install pillow-heif`; AVIF needs"):
        open_image(path)


def test_transparency_shows_white_and_not_the_colour_under_it(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert open_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_a_large_jpeg_is_decoded_small_and_keeps_its_true_size(tmp_path):
    GREY.resize((4000, 3000)).save(path := tmp_path / "large.jpg")
    assert (open_image(path, (196, 196)).size, upright_size(path)) == ((1000, 750), (4000, 3000))


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.webp", "cut.heic"])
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
