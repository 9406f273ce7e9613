"""Finding the declared steps that give the same inputs as a user's own preprocessing function.

The function is run on made-up files, since a user's photos may all be square, small or without EXIF tags.
Flat colours show its normalisation, ramps its sizes, and noise its filter. Their photos then confirm it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
from PIL import ExifTags, Image

from bater.core.errors import InputError
from bater.runtime.decode import decode
from bater.runtime.preprocess import prepare_image
from bater.settings.served import Interpolation, Preprocessing

# In grey levels. Pillow rounds after each axis, and code that resizes floats never does.
_TOLERANCE, _SAME = 1.5, 0.1
_COLOUR, _RAMP_SIDE = (40, 130, 220), 1024
_AS_TORCHVISION = [{"interpolation": name, "backend": "torch"} for name in ("bilinear", "bicubic", "nearest")]
_SUPPORTED = "The steps are one resize, a crop at the centre or letterboxing, and a mean and deviation."


@dataclass(frozen=True)
class Match:
    """The steps and the normalisation, the channels to decode, and the largest `error` in grey levels."""

    steps: Preprocessing
    mean: list[float]
    std: list[float]
    channels: int
    error: float


class _Function:
    """The user's function, with the normalisation and the order of channels that flat colours show."""

    def __init__(self, function: Callable[[str], Any], name: str, photo: Path, folder: Path) -> None:
        self._function, self.name, self._folder = function, name, folder
        self.shape = self.inputs(photo).shape
        # Code for grey files may not expect colour.
        self._mode = "L" if self.shape[0] == 1 and decode(photo).stored.mode == "L" else "RGB"
        black, white, colour = (
            self.inputs(self.file(np.full((300, 300, 3), each)))[:, self.shape[1] // 2, self.shape[2] // 2]
            for each in (0, 255, _COLOUR)
        )
        if not (white > black).all():
            raise InputError(f"{name} does not give white higher values than black. {_SUPPORTED}")
        levels = 255 * (colour - black) / (white - black)
        grey = np.asarray(Image.new("RGB", (1, 1), _COLOUR).convert("L"))[0]
        kinds = {"rgb": _COLOUR, "bgr": _COLOUR[::-1], "grey": grey}
        kind = next((key for key, each in kinds.items() if np.abs(levels - each).max() < _TOLERANCE), None)
        if kind is None:
            raise InputError(
                f"{name} turns the colour {list(_COLOUR)} into {levels.round().astype(int).tolist()}, which "
                f"is not RGB, BGR or grey. {_SUPPORTED}"
            )
        self.bgr, self.channels = kind == "bgr", 1 if kind == "grey" else 3
        self._order = slice(None, None, -1 if self.bgr else 1)
        self.std, self.mean = (1 / (white - black))[self._order], (black / (black - white))[self._order]

    def file(self, pixels: np.ndarray, suffix: str = "png", mode: str = "", **options: Any) -> Path:
        """Save RGB or RGBA pixels as a new file, and return its path."""
        path = self._folder / f"{len(list(self._folder.iterdir()))}.{suffix}"
        Image.fromarray(pixels.astype(np.uint8)).convert(mode or self._mode).save(path, **options)
        return path

    def inputs(self, file: Path) -> np.ndarray:
        """Return the function's result, C x H x W."""
        result = self._function(str(file))
        if isinstance(result, Mapping):  # as albumentations and transformers give
            result = result["image" if "image" in result else "pixel_values"]
        given = np.asarray(result, np.float64)
        values = (
            given[0] if given.ndim == 4 and len(given) == 1 else given[None] if given.ndim == 2 else given
        )
        if values.ndim == 3 and len(values) > 3:
            values = values.transpose(2, 0, 1)
        if values.ndim != 3 or len(values) not in (1, 3):
            raise InputError(
                f"{self.name} gives the shape {list(given.shape)}, which is not that of one image."
            )
        if values.shape != (shape := getattr(self, "shape", values.shape)):
            raise InputError(
                f"{self.name} gives the shape {list(shape)} for one image, and {list(values.shape)} for one "
                "of other proportions. The model's input must have one size."
            )
        return values

    def levels(self, file: Path) -> np.ndarray:
        """Return the function's result as RGB or grey levels from 0 to 255."""
        return 255 * (self.inputs(file)[self._order] * self.std[:, None, None] + self.mean[:, None, None])


def match_steps(function: Callable[[str], Any], name: str, photos: list[Path]) -> Match:
    """Return the steps that come closest to the function, or raise an InputError on how they differ."""
    photos = list(filter(_is_readable, photos))
    if not photos:
        raise InputError("None of the photos that were tried can be read.")
    with TemporaryDirectory() as folder:
        theirs = _Function(function, name, photos[0], Path(folder))
        found = _closest(theirs, list(_geometries(theirs)), _noise_files(theirs))[0]
        steps, error = _closest(
            theirs, _readers(found), _tagged_files(theirs) + [(str(p), p) for p in photos]
        )
    mean, std = (
        [float(f"{value:.5g}") for value in each.round(7) + 0.0] for each in (theirs.mean, theirs.std)
    )
    return Match(steps, mean, std, theirs.channels, error)


def _is_readable(photo: Path) -> bool:
    with suppress(InputError):  # `prepare` lists them all
        return bool(decode(photo))
    return False


def _closest(
    theirs: _Function, candidates: list[Preprocessing], files: Iterable[tuple[str, Path]]
) -> tuple[Preprocessing, float]:
    """Return the first candidate that has the least error on the described files, with its largest error."""
    shape, left = (theirs.channels, theirs.shape[1], theirs.shape[2]), [(each, 0.0) for each in candidates]
    for described, file in files:
        wanted, tried = theirs.levels(file), []
        for steps, error in left:
            with suppress(InputError):  # OpenCV lacks some formats
                gaps = np.abs(prepare_image(file, shape, steps) - wanted)
                tried.append((gaps.mean(), steps, max(error, float(gaps.max()))))
        if not (left := [(steps, error) for _, steps, error in tried if error < _TOLERANCE]):
            mean, steps, error = min(tried, key=lambda each: each[0])
            raise InputError(
                f"No declared steps match {theirs.name}. The closest are: {steps.describe()}. On {described} "
                f"they differ by {mean:.1f} grey levels on average, and by up to {error:.0f}. {_SUPPORTED}"
            )
        least = min(error for _, error in left)
        left = [(steps, error) for steps, error in left if error < least + _SAME]
    return left[0]


def _geometries(theirs: _Function) -> Iterator[Preprocessing]:
    """Yield every kind of resize, at the sizes that the slopes of two ramps suggest."""
    crop, sides = list(theirs.shape[1:]), []
    ramp = np.linspace(0, 255, _RAMP_SIDE).round()[:, None, None] * np.ones((1, _RAMP_SIDE, 3))
    for axis in (0, 1):
        levels = np.moveaxis(theirs.levels(theirs.file(ramp.swapaxes(0, axis)))[0], axis, 0)
        middle = levels[crop[axis] // 4 : -(crop[axis] // 4), crop[1 - axis] // 2]
        side = round(255 / max(np.polyfit(np.arange(len(middle)), middle, 1)[0], 0.01))
        sides.append([max(crop[axis], side + step) for step in (0, -1, 1)])
    # The last rows of a wide image are padding, wherever the image is put.
    fill = theirs.levels(theirs.file(np.zeros((40, 400, 3))))[:, -1, -1].round().clip(0, 255)
    padding = {"resize": crop, "fill": fill[: theirs.channels].astype(int).tolist()}
    sizes: list[dict[str, Any]] = [
        *({"resize": [side]} for side in sides[0]),
        *({"resize": list(each)} for each in product(*sides)),
    ]
    sizes += [padding | {"letterbox": place} for place in ("centre", "corner")]
    names = [name for name in get_args(Interpolation) if "cv2" not in name or find_spec("cv2")]
    filters = [*({"interpolation": name} for name in names), *_AS_TORCHVISION]
    for size, resampling, crops, rounds in product(
        sizes, filters, ("half_even", "down"), ("down", "nearest")
    ):
        with suppress(ValueError):  # a crop that is larger than the image
            roundings = {"crop_rounding": crops, "side_rounding": rounds}
            yield Preprocessing.model_validate(
                {"crop": crop, "bgr": theirs.bgr, **size, **resampling, **roundings}
            )


def _noise_files(theirs: _Function) -> Iterator[tuple[str, Path]]:
    """Yield noise of many proportions, which shows the filter, and how the sizes are rounded."""
    rng, side = np.random.default_rng(0), max(theirs.shape)
    sizes = [(side * 3 // 2 + 1, side * 2 + 5), *rng.integers(side // 2 + 2, 3 * side, (24, 2)).tolist()]
    for height, width in sizes:
        # Not from 0 to 255, since a filter's overshoot is clipped in 8 bits and not in floats.
        noise = rng.integers(64, 192, (height, width, theirs.channels))
        yield f"noise of {height} x {width}", theirs.file(np.broadcast_to(noise, (height, width, 3)))


def _readers(steps: Preprocessing) -> list[Preprocessing]:
    """Return the steps with each way to decode a file."""
    readers = ["pillow", *(["cv2", "cv2-grey"] if find_spec("cv2") else [])]
    ways = product((False, True), readers, (False, True))
    return [
        steps.model_copy(update=dict(zip(("on_white", "reader", "upright"), way, strict=True)))
        for way in ways
    ]


def _tagged_files(theirs: _Function) -> list[tuple[str, Path]]:
    """Return files on which decoders differ: one on its side and, if they are read, CMYK and transparency."""
    noise = np.random.default_rng(0).integers(64, 192, (*theirs.shape[1:], 4))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    files = [("a JPEG with an EXIF orientation", theirs.file(noise[..., :3], "jpg", exif=exif))]
    for described, suffix, mode in ("a JPEG in CMYK", "jpg", "CMYK"), ("a transparent PNG", "png", "RGBA"):
        with suppress(Exception):
            theirs.inputs(file := theirs.file(noise, suffix, mode))
            files.append((described, file))
    return files
