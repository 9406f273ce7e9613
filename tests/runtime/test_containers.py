"""A picture gives the same pixels whatever its depth, tags and container, and however it is handed over."""

import io
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from bater.core.errors import InputError
from bater.runtime import decode as decoding
from bater.runtime import depth, preprocess
from bater.runtime.decode import decode
from bater.runtime.preprocess import prepare_image
from bater.runtime.readings import readings
from bater.settings import Preprocessing
from tests.runtime.test_decode import COLOUR, GREY, ORIENTATION, STORED, encoded, png, widened, with_palette

WIDE = GREY.astype(np.uint16)
SERVED = Preprocessing(resize=[12, 16], crop=[12, 16], interpolation="bilinear")


def tiff(data, bits, order="<", samples=1, planes=1, **tags):
    """A TIFF of GREY's size with one strip a plane, written by the specification."""
    numbers = {"subfile": 254, "compression": 259, "colours": 262, "planar": 284, "format": 339}
    size = len(data) // planes
    fields = {256: [16], 257: [12], 258: [bits] * samples, 259: [1], 262: [1], 277: [samples], 278: [12]}
    fields |= {273: [8 + size * plane for plane in range(planes)], 279: [size] * planes}
    fields |= {numbers[name]: [value] for name, value in tags.items()}
    body, entries = data + bytes(len(data) % 2), b""
    for tag, values in sorted(fields.items()):
        packed = struct.pack(f"{order}{len(values)}H", *values)
        if len(packed) > 4:
            body, packed = body + packed, struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI4s", tag, 3, len(values), packed)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(fields)) + entries + bytes(4)


def in_12_bits(values):
    bits = np.unpackbits(values.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
    return np.packbits(bits[:, 4:]).tobytes()


def turned(pixels, orientation, kind, **options):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return encoded(STORED[orientation](pixels), kind, exif=exif, **options)


def heic(pixels, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def every_way(content, tmp_path):
    path = tmp_path / "picture"
    path.write_bytes(content)
    with Image.open(path) as from_path, Image.open(io.BytesIO(content)) as loaded:
        loaded.load()
        yield from (path, content, bytearray(content), from_path, from_path, loaded)


LIKE_GREY = {
    "12-bit tiff": (tiff(in_12_bits(WIDE * 16), 12), 0),
    "deflated 12-bit tiff": (tiff(zlib.compress(in_12_bits(WIDE * 16)), 12, compression=8), 0),
    "16-bit tiff with white at 0": (tiff(widened(~GREY).tobytes(), 16, colours=0), 0),
    "float tiff with white at 0": (tiff((~GREY / 255).astype("<f4").tobytes(), 32, colours=0, format=3), 0),
    "tiff on its side": (turned(GREY, 6, "TIFF"), 0),
    "16-bit tiff on its side": (turned(widened(GREY), 8, "TIFF"), 0),
    "16-bit png on its side": (turned(widened(GREY), 6, "PNG"), 0),
    "12-bit pgm": (b"P5 16 12 4095\n" + (WIDE * 16 + 8).astype(">u2").tobytes(), 0),
    "12 bits in 16": (encoded(WIDE * 16), 4095),
    "10 bits in a 16-bit tiff": (encoded(WIDE * 4 + 3, "TIFF"), 1023),
    "14 bits in a 16-bit pgm": (b"P5 16 12 65535\n" + (WIDE * 64).astype(">u2").tobytes(), 16383),
    "a white of 2550": (encoded(WIDE * 10), 2550),
    "floats to 255": (encoded(GREY.astype(np.float32), "TIFF"), 255),
    "12 bits in 32": (encoded(GREY.astype(np.int32) * 16, "TIFF"), 4095),
    "8 bits, whatever the white level": (encoded(GREY), 4095),
    "exif that is no tiff": (encoded(GREY, exif=b"Exif\0\0" + bytes(range(40, 70))), 0),
    "exif cut short": (encoded(GREY, exif=b"Exif\0\0II*\0\x08"), 0),
    "odd exif in a webp": (encoded(GREY, "WEBP", lossless=True, exif=b"Exif\0\0not a tiff"), 0),
    "orientation 9": (
        encoded(GREY, exif=b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 274, 3, 1, 9, 0)),
        0,
    ),
}


@pytest.mark.parametrize("form", LIKE_GREY)
def test_a_path_its_bytes_and_an_open_image_give_the_pictures_pixels(tmp_path, form):
    content, white_level = LIKE_GREY[form]
    for picture in every_way(content, tmp_path):
        np.testing.assert_array_equal(prepare_image(picture, (1, 12, 16), None, white_level), [GREY])
        assert readings(decode(picture, white_level=white_level), (1, 12, 16), None)[0].tolist() == [
            GREY.tolist()
        ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tiff(GREY.tobytes(), 8, format=2), "signed 8-bit"),
        (tiff(widened(COLOUR).transpose(2, 0, 1).tobytes(), 16, "<", 3, 3, colours=2, planar=2), "planes"),
        (
            tiff(zlib.compress((GREY / 255).astype(">f4").tobytes()), 32, ">", compression=8, format=3),
            "byte order",
        ),
        (tiff(COLOUR.tobytes(), 8, samples=3, colours=6), "subsampled YCbCr"),
        (tiff(COLOUR.tobytes(), 8, samples=3, colours=2, subfile=1), "preview"),
    ],
    ids=["signed", "16-bit planes", "big-endian floats", "ycbcr", "camera raw"],
)
def test_a_tiff_that_pillow_misreads_is_refused(content, cause):
    for picture in (content, Image.open(io.BytesIO(content))):
        with pytest.raises(InputError, match=cause):
            decode(picture)


def test_a_tiff_that_pillow_cannot_open_is_called_one():
    with pytest.raises(InputError, match="a kind of TIFF that cannot be read"):
        decode(tiff(GREY.astype("<f8").tobytes(), 64, format=3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encoded(widened(GREY)), r"not \[0, 4095\]; data.white_level"),
        (png(16, 12, 16, 2, COLOUR.astype(">u2")), "top 8 bits only"),
        (tiff(COLOUR.astype("<u2").tobytes(), 16, samples=3, colours=2), "top 8 bits only"),
    ],
    ids=["brighter than white", "colour png", "colour tiff"],
)
def test_a_white_level_that_cannot_be_applied_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        decode(content, white_level=4095)


@pytest.mark.parametrize(
    ("content", "likely"),
    [
        (encoded(WIDE * 16), 4095),
        (encoded(WIDE * 4, "TIFF"), 1023),
        (encoded(WIDE), 255),
        (png(16, 12, 16, 2, (COLOUR.astype(int) * 16).astype(">u2")), 4095),
    ],
    ids=["12 bits", "10 bits", "8 bits", "colour"],
)
def test_a_picture_in_the_bottom_sixteenth_names_the_setting(content, likely):
    with pytest.raises(InputError, match=f"data.white_level to the value of white, such as {likely},"):
        readings(decode(content), (1, 12, 16), None)
    assert readings(decode(content, white_level=65535), (1, 12, 16), None).max() <= likely >> 8


HIDDEN = np.where(np.arange(12)[:, None] < 3, 0, np.full_like(GREY, 255))
KEYED = np.where(HIDDEN, GREY | 1, 8).astype(np.uint8)


@pytest.mark.parametrize(
    "content",
    [
        encoded(np.dstack([COLOUR, HIDDEN])),
        encoded(np.dstack([GREY, HIDDEN]), "TIFF"),
        encoded(np.dstack([COLOUR, HIDDEN]), "WEBP", lossless=True, exact=True),
        encoded(KEYED, transparency=8),
        encoded(with_palette(np.dstack([np.where(HIDDEN, KEYED, 0)] * 3)), "GIF", transparency=0),
    ],
    ids=["rgba", "grey and alpha", "webp", "colour key", "palette"],
)
def test_transparency_is_told_of_and_follows_the_preprocessing(content):
    loaders = np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).transpose(2, 0, 1)
    np.testing.assert_array_equal(prepare_image(content, (3, 12, 16), SERVED), loaders)
    np.testing.assert_array_equal(prepare_image(content, (3, 12, 16)), np.where(HIDDEN, loaders, 255))
    assert decode(content).warning().startswith("transparency hides 48 of 192 pixels")
    np.testing.assert_array_equal(readings(decode(content), (3, 12, 16), None)[1:], [loaders])


def test_an_opaque_alpha_channel_hides_nothing():
    assert decode(encoded(Image.fromarray(COLOUR).convert("RGBA"))).warning() is None


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_heic_is_read_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    content = heic(STORED[orientation](COLOUR), exif=exif.tobytes(), thumbnails=[8])
    (tmp_path / "IMG_1.HEIC").write_bytes(content)
    for picture in (content, tmp_path / "IMG_1.HEIC", pillow_heif.HeifImageFile(io.BytesIO(content))):
        found = prepare_image(picture, (3, 12, 16)).astype(int)
        np.testing.assert_allclose(found, COLOUR.transpose(2, 0, 1), atol=2)


@pytest.mark.parametrize(("mode", "pixels"), [("RGB;16", COLOUR), ("I;16", GREY)])
def test_heic_of_10_bits_is_read_whatever_the_white_level(mode, pixels):
    file = io.BytesIO()
    pillow_heif.from_bytes(mode, (16, 12), widened(pixels).tobytes()).save(file, quality=-1, chroma=444)
    wanted = np.atleast_3d(pixels).transpose(2, 0, 1)
    np.testing.assert_allclose(
        prepare_image(file.getvalue(), wanted.shape, None, 4095).astype(int), wanted, atol=2
    )


def test_a_truncated_heic_is_refused():
    with pytest.raises(InputError, match="cannot be read"):
        decode(heic(COLOUR)[:-200])


def test_an_image_whose_file_was_closed_says_so():
    with Image.open(io.BytesIO(encoded(GREY))) as image:
        pass
    with pytest.raises(InputError, match="closed before the pixels were read"):
        decode(image)


def test_decoding_under_threads_leaves_the_host_as_it_was(monkeypatch):
    contents = [heic(COLOUR), *(encoded(COLOUR, kind) for kind in ("JPEG", "PNG", "TIFF"))]
    filters, listed = warnings.filters, list(warnings.filters)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)  # so that these are past Pillow's limit
    seen, load = set(), Image.Image.load

    def watched(image):
        seen.add((Image.MAX_IMAGE_PIXELS, warnings.filters is filters, warnings.filters == listed))
        return load(image)

    monkeypatch.setattr(Image.Image, "load", watched)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda content: prepare_image(content, (3, 8, 8)), contents * 20))
    np.testing.assert_array_equal(found, found[:4] * 20)
    assert seen == {(10, True, True)}
    assert "HEIF" not in Image.OPEN


@pytest.fixture
def _in_strips(monkeypatch):
    monkeypatch.setattr(preprocess, "_MOST_COPIED", 3000)
    for module in (decoding, depth):
        monkeypatch.setattr(module, "STRIP_PIXELS", 1000)


LARGE = np.random.default_rng(2).integers(256, size=(97, 141, 4), dtype=np.uint8)


@pytest.mark.usefixtures("_in_strips")
@pytest.mark.parametrize("orientation", STORED)
def test_strips_give_pillows_pixels(orientation):
    content = turned(LARGE, orientation, "PNG")
    on_white = Image.alpha_composite(Image.new("RGBA", (141, 97), "white"), Image.fromarray(LARGE))
    for size in [(20, 20), (40, 9), (9, 40)]:
        wanted = ImageOps.fit(on_white.convert("RGB"), size, Image.Resampling.BICUBIC)
        np.testing.assert_array_equal(prepare_image(content, (3, *size[::-1])).transpose(1, 2, 0), wanted)
    deep = turned(widened(LARGE[..., 0]), orientation, "PNG")
    np.testing.assert_array_equal(prepare_image(deep, (1, 97, 141))[0], LARGE[..., 0])


@pytest.mark.usefixtures("_in_strips")
@pytest.mark.parametrize("backend", ["pillow", "torch"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("pixels", [LARGE[..., :3], LARGE[..., :3].swapaxes(0, 1)], ids=["wide", "tall"])
def test_strips_give_a_served_model_its_librarys_pixels(backend, interpolation, pixels):
    from torchvision.transforms import v2

    steps = Preprocessing(
        resize=[32], crop=[28, 28], interpolation=interpolation, backend=backend, upright=True
    )
    mode = v2.InterpolationMode(interpolation.replace("nearest", "nearest-exact"))
    library = [v2.Resize(32, mode), v2.CenterCrop(28)]
    library.insert(0 if backend == "torch" else 2, v2.PILToTensor())
    wanted = v2.Compose(library)(Image.fromarray(pixels))
    np.testing.assert_array_equal(prepare_image(turned(pixels, 6, "PNG"), (3, 28, 28), steps), wanted)


READ_LARGE = """
import re, sys
from pathlib import Path
from bater.runtime.preprocess import prepare_image
from bater.settings import Preprocessing

for backend in (None, "pillow", "torch"):
    steps = backend and Preprocessing(
        resize=[8], crop=[8, 8], interpolation="bilinear", backend=backend, upright=True
    )
    print(*prepare_image(Path(sys.argv[1]), (3, 8, 8), steps)[0, [0, -1], 0])
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.parametrize("size", [(9248, 6936), (16320, 12240)])
def test_a_phones_largest_photos_are_read_within_2_gb(tmp_path, size):
    photo, exif = Image.new("RGB", size), Image.Exif()
    photo.paste("white", (0, 0, size[0] // 2, size[1]))  # the top half, once it is turned
    exif[ORIENTATION] = 6
    photo.save(tmp_path / "photo.jpg", exif=exif)
    del photo
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", READ_LARGE, tmp_path / "photo.jpg"]
    *corners, kibibytes = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert corners == ["255 0"] * 3
    assert int(kibibytes) * 1024 < 2e9
