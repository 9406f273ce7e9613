"""A served model's preprocessing: declared and checked against its library, set by the user, or assumed."""

from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import ValidationError

from bater.core.errors import InputError
from bater.data.preprocess import as_image, resize_and_crop
from bater.networks.catalogue import IMAGENET_MEAN, IMAGENET_STD
from bater.settings import ModelSettings, Preprocessing, ServedSettings
from bater.training.served.declared import Pipeline

_STEPS = ("resize", "crop", "interpolation")
_TOLERANCE = 0.05  # in grey levels: far above float rounding, and far below one level


def choose_preprocessing(
    pipeline: Pipeline | None, served: ServedSettings, upright: bool
) -> tuple[Preprocessing, list[str]]:
    """The preprocessing, and the parameter keys whose values had to be assumed."""
    given = {key: getattr(served, key) for key in _STEPS if getattr(served, key)}
    if served.crop:
        given["crop"] = (served.crop * 2)[:2]
    if pipeline is None:
        steps, assumed = _conventional(given), [f"served.{key}" for key in _STEPS if key not in given]
    else:
        proved = _reproducing(pipeline)
        if proved is None and len(given) < len(_STEPS):
            raise InputError(
                "The model's own preprocessing is not a resize and a centre crop that bater can reproduce. "
                "Set served.resize, served.crop and served.interpolation to what you serve it with."
            )
        steps, assumed = proved.model_dump() if proved else {}, []
    steps |= given | {"upright": upright if served.upright == "auto" else served.upright}
    if steps["interpolation"] in ("box", "hamming"):  # only Pillow has these
        steps["backend"] = "pillow"
    try:
        return Preprocessing(**steps), assumed
    except ValidationError:
        raise InputError(
            f"The crop, {steps['crop']}, is larger than the resized image, {steps['resize']}. "
            "Set both served.resize and served.crop."
        ) from None


def _conventional(given: dict[str, Any]) -> dict[str, Any]:
    """ImageNet's convention. A resize alone means no crop, and a crop alone a resize to just that size."""
    resize, crop = [256], [224, 224]
    if "resize" in given:
        crop = (given["resize"] * 2)[:2]
    elif "crop" in given:
        resize = [max(given["crop"])]
    return {"resize": resize, "crop": crop, "interpolation": "bilinear"}


def _reproducing(pipeline: Pipeline) -> Preprocessing | None:
    """The variant of the declared steps that gives the library's own pixels, or None if none does."""
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in _own_normalisation(pipeline))
    for resize in pipeline.resizes:
        images = _probes(len(pipeline.mean), resize, pipeline.crop)
        expected = [255 * (pipeline.transform(image) * std + mean).numpy() for image in images]
        for backend, rounding in product(("pillow", "torch"), ("half_even", "down")):
            # A crop that needs padding is invalid, and torch lacks some of Pillow's filters.
            with suppress(ValueError, NotImplementedError):
                steps = dict(zip(_STEPS, (resize, pipeline.crop, pipeline.interpolation), strict=True))
                variant = Preprocessing.model_validate(
                    steps | {"backend": backend, "crop_rounding": rounding}
                )
                if all(map(_same, (resize_and_crop(image, variant) for image in images), expected)):
                    return variant
    return None


def _probes(channels: int, resize: list[int], crop: list[int]) -> list[Image.Image]:
    """Random images, wide and tall, that are enlarged and reduced."""
    side = resize[0]
    # The last leaves 4k + 3 spare columns, which the two roundings of a crop split differently.
    sizes = [(37, 53), (61, 29), (side + 45, side + 18), (side, crop[1] + side // 4 * 4 + 3)]
    rng = np.random.default_rng(0)
    return [as_image(rng.integers(0, 256, (channels, *size), dtype=np.uint8)) for size in sizes]


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() < _TOLERANCE)


def choose_normalisation(
    pipeline: Pipeline | None, model: ModelSettings, grey: bool
) -> tuple[list[float], list[float], list[str]]:
    """The mean, the deviation and the keys that were assumed. A `grey` network takes one channel."""
    if model.mean:
        return list(model.mean), list(model.std), []
    if pipeline is not None and not (grey and len(pipeline.mean) > 1):
        return *_own_normalisation(pipeline), []
    mean, std = ([round(sum(each) / 3, 3)] if grey else each for each in (IMAGENET_MEAN, IMAGENET_STD))
    return mean, std, ["model.mean", "model.std"]


def _own_normalisation(pipeline: Pipeline) -> tuple[list[float], list[float]]:
    """The declared mean and deviation, or the measured ones where the transform also scales in other ways."""
    channels = len(pipeline.mean)
    colours = np.array([[0, 0, 0], [255, 255, 255], [40, 130, 220]], dtype=np.uint8)[:, :channels]
    outputs = [pipeline.transform(as_image(np.tile(each[:, None, None], (1, 32, 32)))) for each in colours]
    centres = np.array([each[:, each.shape[1] // 2, each.shape[2] // 2].tolist() for each in outputs])
    if centres.shape == colours.shape:
        black, white, _ = centres
        measured = (-black / (white - black)).tolist(), (1 / (white - black)).tolist()
        for mean, std in ((pipeline.mean, pipeline.std), measured):
            if _same(255 * (centres * std + mean), colours):
                return mean, std
    raise InputError(
        "The model's own preprocessing reorders or mixes the colour channels. Wrap the model in a network "
        "that takes RGB, and set model.name to its FILE.py:FUNCTION."
    )
