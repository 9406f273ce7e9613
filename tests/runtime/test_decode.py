import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from bater.core.errors import InputError
from bater.runtime.decode import MAX_PIXELS
from bater.runtime.preprocess import prepare_image

GREY = np.random.default_rng(0).integers(256, size=(12, 16), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(12, 16, 3), dtype=np.uint8)
ORIENTATION = 0x0112


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows):
    """Pillow can write neither 16-bit colour nor a header without its pixels."""
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )


def with_palette(pixels):
    colours, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(indices.reshape(pixels.shape[:2]).astype(np.uint8))
    image.putpalette(colours.tobytes())
    return image


def widened(pixels, dtype="<u2"):
    return (pixels.astype(np.uint16) * 257).astype(dtype)


COLOUR_FORMS = {
    "png": encoded,
    "rgba": lambda pixels: encoded(Image.fromarray(pixels).convert("RGBA")),
    "palette": lambda pixels: encoded(with_palette(pixels)),
    "gif": lambda pixels: encoded(with_palette(pixels), "GIF"),
    "16-bit png": lambda pixels: png(16, 12, 16, 2, widened(pixels, ">u2")),
    "bmp": lambda pixels: encoded(pixels, "BMP"),
    "tiff": lambda pixels: encoded(pixels, "TIFF"),
    "webp": lambda pixels: encoded(pixels, "WEBP", lossless=True),
    "open image": Image.fromarray,
    "array": lambda pixels: pixels,
}
GREY_FORMS = {
    "png": encoded(GREY),
    "rgb": encoded(np.dstack([GREY] * 3)),
    "with alpha": encoded(Image.fromarray(GREY).convert("LA")),
    "palette": encoded(with_palette(np.dstack([GREY] * 3))),
    "16-bit png": encoded(widened(GREY)),
    "16-bit pgm": b"P5 16 12 65535\n" + widened(GREY, ">u2").tobytes(),
    "16-bit big-endian tiff": encoded(widened(GREY, ">u2"), "TIFF"),
    "float tiff": encoded(GREY.astype(np.float32) / 255, "TIFF"),
    "array with a channel": GREY[..., None],
}


@pytest.mark.parametrize("form", COLOUR_FORMS)
def test_every_form_of_a_colour_picture_gives_its_pixels(form):
    picture = COLOUR_FORMS[form](COLOUR)
    pixels = prepare_image(picture, (3, 12, 16))
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, COLOUR.transpose(2, 0, 1))
    np.testing.assert_allclose(
        prepare_image(picture, (1, 12, 16))[0], COLOUR @ [0.299, 0.587, 0.114], atol=0.51
    )
    np.testing.assert_array_equal(prepare_image(picture, (3, 7, 5)), prepare_image(COLOUR, (3, 7, 5)))


@pytest.mark.parametrize("form", GREY_FORMS)
def test_every_form_of_a_grey_picture_gives_its_pixels(form):
    np.testing.assert_array_equal(prepare_image(GREY_FORMS[form], (1, 12, 16)), [GREY])
    np.testing.assert_array_equal(prepare_image(GREY_FORMS[form], (3, 12, 16)), [GREY] * 3)
    np.testing.assert_array_equal(prepare_image(GREY_FORMS[form], (1, 7, 5)), prepare_image(GREY, (1, 7, 5)))


# What a camera stores of the upright picture, by the EXIF standard's table.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_rotation_is_undone(tmp_path, orientation, kind):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    options = {"WEBP": {"lossless": True}, "JPEG": {"quality": 100, "subsampling": 0}}.get(kind, {})
    for number, pixels in enumerate([GREY, COLOUR]):
        path = tmp_path / str(number)
        path.write_bytes(encoded(STORED[orientation](pixels), kind, exif=exif, **options))
        upright = np.atleast_3d(pixels).transpose(2, 0, 1)
        for picture in (path, path.read_bytes()):
            found = prepare_image(picture, upright.shape).astype(int)
            np.testing.assert_allclose(found, upright, atol=5 if kind == "JPEG" else 0)


def test_an_odd_exif_tag_does_not_stop_the_rotation():
    # XResolution as text: Pillow reads it, and cannot write it back.
    tags = struct.pack("<HHII", ORIENTATION, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    np.testing.assert_array_equal(prepare_image(encoded(np.rot90(GREY), exif=exif), (1, 12, 16)), [GREY])


def test_cmyk_jpeg_keeps_its_colours():
    inks = np.dstack([255 - COLOUR, np.zeros_like(GREY)])
    picture = encoded(Image.frombytes("CMYK", (16, 12), inks.tobytes()), "JPEG", quality=100)
    np.testing.assert_allclose(
        prepare_image(picture, (3, 12, 16)).astype(int), COLOUR.transpose(2, 0, 1), atol=5
    )


@pytest.mark.parametrize(
    "picture",
    [
        encoded(np.array([[[9, 9, 9, 0], [40, 40, 40, 255]]], np.uint8)),
        encoded(np.array([[9, 40]], np.uint8), transparency=9),
        encoded(widened(np.array([[9, 40]])), transparency=9 * 257),
        encoded(with_palette(np.array([[[9] * 3, [40] * 3]], np.uint8)), transparency=0),
    ],
    ids=["rgba", "grey", "16-bit", "palette"],
)
def test_transparent_pixels_are_white(picture):
    assert prepare_image(picture, (1, 1, 2)).tolist() == [[[255, 40]]]


def test_the_centre_is_cropped_without_stretching():
    wide = np.zeros((40, 120), np.uint8)
    wide[:, 30:90] = 200
    np.testing.assert_array_equal(prepare_image(wide, (1, 10, 10)), np.full((1, 10, 10), 200))


@pytest.mark.parametrize("side", [16_001, 60_000])
def test_the_pixel_limit_is_refused_before_decoding(monkeypatch, side):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(InputError, match=f"limit of {MAX_PIXELS:,}"):
        prepare_image(png(side, side, 8, 0, []), (1, 8, 8))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.9])
def test_empty_and_truncated_files_are_refused(tmp_path, kind, kept):
    content = encoded(COLOUR, kind)
    (tmp_path / "cut").write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(InputError, match=r"damaged|cannot be read"):
        prepare_image(tmp_path / "cut", (3, 8, 8))


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (b"plain text", "not an image"),
        (encoded(COLOUR, "EPS"), "not an image"),
        (encoded(GREY.astype(np.float32), "TIFF"), r"not \[0, 1\]"),
        (encoded(np.full((4, 4), np.nan, np.float32), "TIFF"), "nan"),
        (encoded(GREY.astype(np.int32), "TIFF"), "no known white"),
        (GREY.astype(np.int32), "no known white"),
        (np.zeros((0, 4), np.uint8), "no pixels"),
    ],
    ids=["text", "eps", "floats to 255", "nan", "32-bit tiff", "32-bit array", "no rows"],
)
def test_a_refusal_names_the_cause(picture, cause):
    with pytest.raises(InputError, match=cause):
        prepare_image(picture, (1, 8, 8))


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        prepare_image(tmp_path / "gone.png", (1, 8, 8))
    os.mkfifo(tmp_path / "pipe.png")
    for path in (tmp_path, tmp_path / "pipe.png"):
        with pytest.raises(InputError, match="not a regular file"):
            prepare_image(path, (1, 8, 8))


@pytest.mark.parametrize("name", ["PHOTO.PNG", "my cat (1).png", "猫 é.png", "really a png.jpg", "bare"])
def test_the_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(encoded(GREY))
    np.testing.assert_array_equal(prepare_image(tmp_path / name, (1, 12, 16)), [GREY])
