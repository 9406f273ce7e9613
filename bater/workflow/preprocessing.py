"""The preprocessing that the user states to `bater init --model`, and its check against their own code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.models.factory import split_factory, users_function
from bater.models.loaders.preprocessing import missing_steps, unstated_error
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import prepare_image
from bater.settings import Preprocessing

# In grey levels. Pillow rounds after each axis, and code that resizes floats never does.
_TOLERANCE = 1.5


@dataclass(frozen=True)
class Stated:
    """The values of --resize, --crop, --interpolation, --mean, --std and --preprocess."""

    resize: list[int] = field(default_factory=list)
    crop: list[int] = field(default_factory=list)
    interpolation: str = ""
    mean: list[float] = field(default_factory=list)
    std: list[float] = field(default_factory=list)
    preprocess: str = ""

    def steps(self) -> dict[str, Any]:
        """Return the steps as values of the section `served`. A resize to HxW needs no crop."""
        crop = self.crop or (self.resize if len(self.resize) == 2 else [])
        return {"resize": list(self.resize), "crop": (crop * 2)[:2], "interpolation": self.interpolation}


def confirm_preprocessing(
    stated: Stated, spec: NetworkSpec, own_weights: bool, published: bool, photos: list[Any]
) -> Preprocessing:
    """Return the spec's preprocessing, or raise an InputError unless it is known to be the user's.

    It is known for published weights, if all of it is stated, or if --preprocess gives the same inputs for
    the photos. `published` says that whatever is not stated was taken from a published model.
    """
    assert spec.preprocessing is not None
    if stated.preprocess:
        return _checked_steps(stated.preprocess, spec, spec.preprocessing, photos)
    missing = missing_steps(**stated.steps()) + ([] if stated.mean else ["mean", "std"])
    if own_weights and missing:
        raise unstated_error(missing, spec if published else None)
    return spec.preprocessing


def _checked_steps(name: str, spec: NetworkSpec, steps: Preprocessing, photos: list[Any]) -> Preprocessing:
    """Return the steps, with the EXIF orientation as the function treats it, if both give the same inputs."""
    if not all(isinstance(photo, Path) for photo in photos):
        raise InputError("--preprocess is given each photo's path, so --data must be a folder of photos.")
    theirs = np.stack(_users_inputs(name, photos, spec.shape))
    mean, std = (np.reshape(values, (-1, 1, 1)) for values in (spec.mean, spec.std))
    for upright in (steps.upright, not steps.upright):
        variant = steps.model_copy(update={"upright": upright})
        pixels = np.stack([prepare_image(photo, spec.shape, variant) for photo in photos]) / np.float32(255)
        if (worst := 255 * np.abs(theirs * std + mean - pixels).max()) < _TOLERANCE:
            return variant
        if upright == steps.upright:
            difference = f"by up to {worst:.0f} grey levels. {_explain_difference(theirs, pixels)}"
    raise InputError(f"{name} differs from the steps ({spec.describe_input()}) {difference}")


def _users_inputs(name: str, photos: list[Path], shape: tuple[int, int, int]) -> list[np.ndarray]:
    with users_function(*split_factory(name), "prepares no input") as function:
        inputs = [np.asarray(function(str(photo)), np.float32) for photo in photos]
    for photo, each in zip(photos, inputs, strict=True):
        if each.shape not in (shape, (1, *shape)):
            raise InputError(
                f"{name} gives an input of shape {list(each.shape)} for {photo}, and the steps give "
                f"{list(shape)}. State its size with --resize and --crop, and return channels x height x "
                "width."
            )
    return [each.reshape(shape) for each in inputs]


def _explain_difference(theirs: np.ndarray, pixels: np.ndarray) -> str:
    """Say whether the inputs differ in their normalisation, the order of their channels or their geometry."""
    if found := _fit_normalisation(theirs, pixels):
        return f"It has the same pixels, under another normalisation: {found}"
    if _fit_normalisation(theirs[:, ::-1], pixels):
        return "It gives blue, green, red. Return RGB, and swap the channels inside the network."
    return (
        "No mean and deviation make up for that, so it resizes or crops otherwise. Check --resize, --crop "
        "and --interpolation. Only Pillow's filters and a crop at the centre are supported."
    )


def _fit_normalisation(inputs: np.ndarray, pixels: np.ndarray) -> str:
    """Return the flags under which the pixels become the inputs, or "" if there are none."""
    fits = []
    for given, wanted in zip(inputs.swapaxes(0, 1), pixels.swapaxes(0, 1), strict=True):
        slope = np.cov(given.ravel(), wanted.ravel(), bias=True)[0, 1] / max(given.var(dtype=float), 1e-12)
        offset = wanted.mean(dtype=float) - slope * given.mean(dtype=float)
        if not 255 * np.abs(given * slope + offset - wanted).max() < _TOLERANCE:
            return ""
        fits.append((round(offset, 4) + 0.0, slope))
    mean, std = (",".join(f"{value:.4g}" for value in each) for each in zip(*fits, strict=True))
    return f"--mean {mean} --std {std}"
