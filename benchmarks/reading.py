"""The CPU time to read ordinary images, as a share of another version's.

python -m benchmarks.reading OTHER_CHECKOUT
"""

import argparse
import io
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.timing import in_turns

ROUNDS = 9
SERVED = {"resize": [256], "crop": [224, 224], "interpolation": "bilinear"}


def reader_in(checkout: Path) -> Callable[..., None]:
    """A function that reads a picture many times with the `bater` package of this checkout."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "bater"]:
        del sys.modules[name]
    sys.path.insert(0, str(checkout))
    module = import_module("bater.runtime.preprocess")
    sys.path.pop(0)

    def read(picture: object, shape: tuple[int, int, int], backend: str, times: int) -> None:
        steps = module.Preprocessing(**SERVED, backend=backend) if backend else None
        for _ in range(times):
            module.prepare_image(picture, shape, steps)

    return read


def photo(width: int, height: int, mode: str = "RGB") -> Image.Image:
    coarse = np.random.default_rng(0).integers(256, size=(height // 8, width // 8, 4), dtype=np.uint8)
    return Image.fromarray(coarse).convert(mode).resize((width, height))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    readers = {"other": reader_in(parser.parse_args().other), "ours": reader_in(Path(__file__).parents[1])}
    with TemporaryDirectory() as folder:

        def saved(image: Image.Image, name: str) -> Path:
            image.save(path := Path(folder, name))
            return path

        photo(32, 32).save(small := io.BytesIO(), "PNG")
        jpeg, deep = saved(photo(500, 375), "a.jpg"), np.asarray(photo(512, 512, "L")).astype(np.uint16) * 257
        cases = {
            "array, 28 x 28": (np.asarray(photo(28, 28, "L")), (1, 28, 28), "", 1500),
            "PNG's bytes, 32 x 32": (small.getvalue(), (3, 32, 32), "", 400),
            "JPEG, 500 x 375": (jpeg, (3, 64, 64), "", 25),
            "the same, served by Pillow": (jpeg, (3, 224, 224), "pillow", 20),
            "the same, served by torch": (jpeg, (3, 224, 224), "torch", 20),
            "JPEG, 12 MP": (saved(photo(4000, 3000), "b.jpg"), (3, 64, 64), "", 1),
            "PNG with alpha, 500 x 375": (saved(photo(500, 375, "RGBA"), "c.png"), (3, 64, 64), "", 8),
            "16-bit TIFF, 512 x 512": (saved(Image.fromarray(deep), "d.tif"), (1, 64, 64), "", 40),
            "WebP, 500 x 375": (saved(photo(500, 375), "e.webp"), (3, 64, 64), "", 10),
        }
        for name, case in cases.items():
            times = in_turns({key: partial(read, *case) for key, read in readers.items()}, ROUNDS)
            print(f"{name:<28} {times['ours'] / times['other']:.2f}x")


if __name__ == "__main__":
    main()
