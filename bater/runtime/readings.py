"""The readings of an image file: the different pixels that image loaders may get from it.

Only some loaders apply the EXIF orientation or the transparency. An attack can lie in any one reading, so all
are scanned, and the most suspect one gives the score.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.runtime.decode import Decoded
from bater.runtime.preprocess import decoding_choices, network_input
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


class FileBatch(np.ndarray):
    """An N x C x H x W array of the first reading of N files, which keeps their other readings in `others`.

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
        return batch_of, (readings_in(self), self.shape[1:], self.dtype)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.concatenate and result.ndim == 4 and result.shape[1:] == self.shape[1:]:
            files = [file for part in args[0] for file in readings_in(part)]
            return batch_of(files, self.shape[1:], result.dtype)
        return result


def batch_of(files: Sequence[np.ndarray], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Stack each file's `readings` into one batch. It is a plain array unless some file has several."""
    images = np.array([file[0] for file in files], dtype).reshape(-1, *shape)
    if all(len(file) == 1 for file in files):
        return images
    batch = images.view(FileBatch)
    batch.others = np.fromiter((file[1:].astype(dtype) for file in files), object, len(files))
    return batch


def readings_in(images: np.ndarray) -> list[np.ndarray]:
    """Return all the readings of each image of a batch, each K x C x H x W."""
    firsts, others = np.asarray(images)[:, None], getattr(images, "others", None)
    return list(firsts if others is None else map(np.concatenate, zip(firsts, others, strict=True)))


def highest_scores(
    images: object, scores: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return each image's highest score over its readings. `scores` are those of the first readings."""
    if not isinstance(images, FileBatch) or images.others is None or not len(images):
        return scores
    owners = np.repeat(np.arange(len(images)), [len(each) for each in images.others])
    highest = scores.copy()
    with np.errstate(invalid="ignore"):  # a NaN wins, and is flagged
        np.maximum.at(highest, owners, score(np.concatenate(list(images.others))))
    return highest
