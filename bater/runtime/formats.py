"""The supported image formats, and the opening of a file with Pillow's plugin for its format.

`Image.open` applies Pillow's pixel limit, which lies below today's photos and can only be lifted for the
whole process. The plugins' classes do not.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import IO

from PIL import Image, ImageFile

from bater.core.errors import InputError

# Raster formats only: Pillow hands some others to outside programs.
_PLUGINS = ("Jpeg", "Png", "Bmp", "Tiff", "WebP", "Gif", "Ppm", "Avif")
FORMATS = (*map(str.upper, _PLUGINS), "HEIC")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".hif"),
}


def open_image(file: IO[bytes]) -> ImageFile.ImageFile:
    """Read the header of an image file. The pixels are read later, so the file must stay open."""
    file.seek(0)
    start = file.read(16)
    cause = f"empty, damaged or not an image in one of {', '.join(FORMATS)}"
    for name in (*_PLUGINS, "Heic"):
        opener, accepts = _plugin(name)
        if accepts(start) is True:  # it returns text where Pillow was built without the codec
            file.seek(0)
            try:
                return opener(file)
            except SyntaxError as error:  # AVIF and HEIC can start alike, so the search goes on
                cause = f"damaged, or a kind of {name.upper()} that cannot be read: {str(error).strip()}"
    raise InputError(cause)


def holds_image(file: IO[bytes]) -> bool:
    """Return whether the file starts as an image in any known format, even one that cannot be decoded."""
    start = file.read(16)
    # Ordinary text can start as a BMP or a PPM does, so those need a whole header.
    if any(_plugin(name)[1](start) for name in (*_PLUGINS, "Heic") if name not in ("Bmp", "Ppm")):
        return True
    try:
        Image.open(file)  # reads only the header
    except Exception as error:  # Pillow's plugins raise many kinds on other content
        return isinstance(error, Image.DecompressionBombError)
    return True


@cache
def _plugin(name: str) -> tuple[Callable[[IO[bytes]], ImageFile.ImageFile], Callable[[bytes], object]]:
    """Return a format's image class, and the function that recognises the format by a file's first bytes."""
    if name == "Heic":
        import pillow_heif  # not registered with Pillow, which would change the host's `Image.open`

        return pillow_heif.HeifImageFile, pillow_heif.is_supported
    opener = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    accepts = Image.OPEN[opener.format][1]
    assert accepts is not None
    return opener, accepts
