"""Checking and converting the arrays and tensors that users pass as images."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from bater.core.errors import InputError

# Adding a perturbation and clipping it can leave float noise past the ends of [0, 1].
_TOLERANCE = 1e-5


@runtime_checkable
class Tensor(Protocol):
    """A PyTorch tensor, recognised by its methods so that PyTorch need not be imported."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def is_floating_point(self) -> bool: ...
    def __len__(self) -> int: ...


def as_floats(images: Any) -> np.ndarray:
    """Return an array or a tensor, of uint8 or of floats in [0, 1], as a float32 array in [0, 1]."""
    if not isinstance(images, np.ndarray):
        images = (images.float() if images.is_floating_point() else images).numpy(force=True)
    values = np.array(images, np.float32, order="C")
    if images.dtype == np.uint8:
        return values / 255
    if values.size:
        check_range(values.min(), values.max())
    return values


def check_layout(images: Any, shape: tuple[int, int, int]) -> None:
    """Raise an InputError unless the images are N x C x H x W, with C x H x W `shape`, of uint8 or floats."""
    if not isinstance(images, np.ndarray | Tensor):
        raise InputError(
            f"Images must be one tensor or array, N x C x H x W, not a {type(images).__name__}. "
            "Stack them, or open files with detector.read."
        )
    given = tuple(images.shape)
    if given[1:] != shape and given != (0,):
        raise InputError(f"Expected images of N x {_text(shape)}, got {_text(given)}: {_why(given, shape)}")
    kind = str(images.dtype).removeprefix("torch.")
    floating = images.dtype.kind == "f" if isinstance(images, np.ndarray) else images.is_floating_point()
    if kind != "uint8" and not floating:
        raise InputError(f"Images must be uint8 or floats in [0, 1], but their type is {kind}.")


def _text(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) or "a single number"


def _why(given: tuple[int, ...], shape: tuple[int, int, int]) -> str:
    """Return the likely reason that a batch has the shape `given`, and how to mend it."""
    channels, height, width = shape
    if given == shape:
        return "the batch axis is missing. Use images[None]."
    if channels == 1 and given[1:] == (height, width):
        return "the channel axis is missing. Use images[:, None]."
    if len(given) in (3, 4) and given[-1] in (1, 3, 4) and given[-3] not in (1, 3):
        return "they look channels-last. Move the channels before the height, as in transpose(0, 3, 1, 2)."
    if len(given) != 4:
        return "the number of axes is wrong."
    if given[1] != channels:
        return f"the number of channels is {given[1]}, and the network takes {channels}."
    return "the size is wrong. Resize them, or open files with detector.read, which does."


def check_range(low: float, high: float) -> None:
    """Raise an InputError unless the lowest and the highest pixel value are finite and within [0, 1]."""
    if not np.isfinite([low, high]).all():
        raise InputError("The images hold NaN or infinite values.")
    found = f"Float images must lie in [0, 1], but these span [{low:.4g}, {high:.4g}]"
    if low < -_TOLERANCE:
        raise InputError(
            f"{found}: they look already normalised, or were not clipped. "
            "Pass plain pixels; the network normalises them itself."
        )
    if high > 1 + _TOLERANCE:
        cause = (
            "they look like 0-255. Divide by 255"
            if high > 3
            else "they look normalised or unclipped. Undo that"
        )
        raise InputError(f"{found}: {cause}, or pass uint8.")
