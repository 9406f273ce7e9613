"""The readings of an image file: the different pixels that image loaders may get from it.

Only some loaders apply the EXIF orientation or the transparency, and a file may have several frames. An
attack can lie in any one reading, so all are scanned, and the most suspect one gives the score.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.runtime.arrays import as_floats
from bater.runtime.decode import Decoded, Picture, frames_of
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import decode_for, decoding_choices, network_input
from bater.runtime.scaling import resize_gap
from bater.settings.served import Preprocessing


def readings(
    decoded: Decoded, shape: tuple[int, int, int], preprocessing: Preprocessing | None
) -> np.ndarray:
    """Return the distinct network inputs that loaders may make of a picture, K x C x H x W uint8.

    The first is the one that the detector was fitted for. With a preprocessing, which says what the model's
    loader does, there is no other. Raises an InputError if the picture's white level is unknown.
    """
    if decoded.peak is not None and decoded.peak.is_dark:
        raise InputError(decoded.peak.describe())
    ways = dict.fromkeys(
        (decoded.orientation if upright else 1, on_white and decoded.stored.has_transparency_data)
        for upright, on_white in decoding_choices(preprocessing)
    )
    inputs = (
        network_input(replace(decoded, orientation=orientation, on_white=on_white), shape, preprocessing)
        for orientation, on_white in ways
    )
    return np.stack(list({pixels.tobytes(): pixels for pixels in inputs}.values()))


@dataclass(frozen=True)
class Readings:
    """One file's K distinct readings, K x C x H x W, with the frame and the `resize_gap` of each.

    The frame is -1 in a file that has just one.
    """

    pixels: np.ndarray
    frames: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Readings":
        """Return the readings of one frame that no resize has changed."""
        return cls(pixels, np.full(len(pixels), -1), np.ones(len(pixels)))


def read_file(picture: Picture, spec: NetworkSpec) -> tuple[Readings, str | None]:
    """Decode and preprocess every frame of a picture. Return the readings, and any warning."""
    steps, first = spec.preprocessing, decode_for(picture, spec.preprocessing, spec.white_level)
    found: dict[bytes, tuple[int, float]] = {}
    warning = first.warning()
    for frame in _pictures_in(picture, first, spec):
        for pixels in readings(frame, spec.shape, steps):
            # Two frames may differ only in the pixels that the resize skips.
            own = -1 if frame.frame is None else frame.frame, resize_gap(frame, pixels, steps)
            if own[1] > found.setdefault(key := pixels.tobytes(), own)[1]:
                found[key] = own
    frames, gaps = map(np.array, zip(*found.values(), strict=True))
    pixels = np.frombuffer(b"".join(found), np.uint8).reshape(-1, *spec.shape)
    several = first.frame is None and len(found) > 1 and f"the score is the highest of {len(found)} readings"
    return Readings(pixels, frames, gaps), "; ".join(note for note in (warning, several) if note) or None


def _pictures_in(picture: Picture, first: Decoded, spec: NetworkSpec) -> Iterator[Decoded]:
    """Yield `first`, which is what the model's reader decodes, and the other pictures in the file."""
    steps = spec.preprocessing
    rest = [] if first.frame is None else frames_of(picture, *decoding_choices(steps)[0], spec.white_level)
    for frame in chain([first], rest):
        yield frame
        if steps is not None and steps.reader != "pillow" and frame.orientation > 1:
            yield replace(frame, orientation=1)  # OpenCV turns the frames of only some formats
        if steps is not None and frame.clipped is not None:
            yield replace(frame, stored=frame.clipped)  # most code takes 16 bits for 8


class FileBatch(np.ndarray):
    """An N x C x H x W array of the first reading of N files, which keeps all their `Readings` in `others`.

    Selecting images, copying and `np.concatenate` keep them. An array that is computed from it has none.
    """

    others: np.ndarray | None = None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if self.others is not None and not isinstance(key, tuple) and part.shape[1:] == self.shape[1:]:
            part.others = self.others[key]
        return part

    def copy(self, order: Any = "C") -> Any:
        result = super().copy(order)
        result.others = self.others
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.others is None:
            return np.asarray(self).__reduce_ex__(protocol)
        return _carrying, (np.asarray(self), list(self.others))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.concatenate and result.ndim == 4 and result.shape[1:] == self.shape[1:]:
            files = [file for part in args[0] for file in readings_in(part)]
            return _carrying(np.asarray(result), files)
        return result


def batch_of(files: Sequence[Readings], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Stack the files' first readings, as uint8 or floats. It is a plain array if they have no others."""
    firsts = [file.pixels[0] if dtype == np.uint8 else as_floats(file.pixels[0]) for file in files]
    return _carrying(np.array(firsts, dtype).reshape(-1, *shape), files)


def _carrying(images: np.ndarray, files: Sequence[Readings]) -> np.ndarray:
    if all(file.gaps.tolist() == [1] and file.frames[0] < 0 for file in files):
        return images
    batch = images.view(FileBatch)
    batch.others = np.fromiter(files, object, len(files))
    return batch


def readings_in(images: np.ndarray) -> list[Readings]:
    """Return all the readings of each image of a batch."""
    others = getattr(images, "others", None)
    return list(map(Readings.of, np.asarray(images)[:, None]) if others is None else others)
