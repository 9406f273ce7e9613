"""Finding a served model's preprocessing: as its library declares and computes it, or as stated."""

from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import ValidationError

from bater.core.errors import InputError, listing
from bater.models.loaders.declared import Pipeline
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import as_image, resize_and_crop
from bater.settings import ModelSettings, Preprocessing, ServedSettings

_STEPS = ("resize", "crop", "interpolation")
_TOLERANCE = 0.05  # in grey levels: far above float rounding, and far below one level


def missing_steps(resize: list[int], crop: list[int], interpolation: str) -> list[str]:
    """Return the names of the steps that are not stated."""
    return [key for key, value in zip(_STEPS, (resize, crop, interpolation), strict=True) if not value]


def unstated_error(missing: list[str], published: NetworkSpec | None) -> InputError:
    """Return the error that asks for these flags. It gives the published model's values, if there is one."""
    message = (
        "Your weights do not say how their images are preprocessed, and the detector must see the same "
        "pixels. Give `bater init` your own code as --preprocess FILE.py:FUNCTION, or tell it with --resize "
        "N|HxW, --crop HxW, --interpolation NAME, --mean R,G,B and --std R,G,B (mean 0 and std 1 for a "
        "network that normalises by itself). In params.yaml they are served.resize, served.crop, "
        "served.interpolation, model.mean and model.std. Missing: "
        f"{listing(missing)}."
    )
    if published is None or (steps := published.preprocessing) is None:
        return InputError(message)
    resize, crop = ("x".join(map(str, sides)) for sides in (steps.resize, steps.crop))
    mean, std = (",".join(f"{value:g}" for value in each) for each in (published.mean, published.std))
    return InputError(
        f"{message}\nIf you kept those of the published model, give\n  --resize {resize} --crop {crop} "
        f"--interpolation {steps.interpolation} --mean {mean} --std {std}\nor write in params.yaml\n  "
        f"served.resize: {steps.resize}, served.crop: {steps.crop}, served.interpolation: "
        f"{steps.interpolation}"
    )


def choose_preprocessing(pipeline: Pipeline | None, served: ServedSettings, upright: bool) -> Preprocessing:
    """Return the resize, crop and interpolation that the user states, and the pipeline's for the rest."""
    given = {key: getattr(served, key) for key in _STEPS if getattr(served, key)}
    if served.crop:
        given["crop"] = (served.crop * 2)[:2]
    if pipeline is None:
        steps: dict[str, Any] = {"crop": served.resize}  # a resize to height x width needs no crop
        if missing := missing_steps(served.resize, served.crop or served.resize[1:], served.interpolation):
            raise unstated_error(missing, None)
    else:
        proved = _matching_steps(pipeline)
        if proved is None and len(given) < len(_STEPS):
            raise InputError(
                "The model's own preprocessing is not a resize and a centre crop that bater can reproduce. "
                "Set served.resize, served.crop and served.interpolation (--resize, --crop and "
                "--interpolation) to what you serve it with."
            )
        steps = proved.model_dump() if proved else {}
    steps |= given
    if steps["interpolation"].startswith("cv2-"):  # such code nearly always reads with OpenCV too
        steps["reader"] = "cv2"
    steps |= served.details
    upright |= steps.get("reader", "pillow") != "pillow"
    steps["upright"] = upright if served.upright == "auto" else served.upright
    if steps["interpolation"] in ("box", "hamming"):  # only Pillow has these
        steps["backend"] = "pillow"
    try:
        return Preprocessing(**steps)
    except ValidationError as error:
        if served.details:
            raise InputError(f"served.details is {served.details}. {error.errors()[0]['msg']}.") from None
        raise InputError(
            f"The crop, {steps['crop']}, is larger than the resized image, {steps['resize']}. "
            "Set both served.resize and served.crop (--resize and --crop)."
        ) from None


def _matching_steps(pipeline: Pipeline) -> Preprocessing | None:
    """Return the variant of the declared steps that gives the library's own pixels, or None if none does."""
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in _own_normalisation(pipeline))
    for resize in pipeline.resizes:
        images = _test_images(len(pipeline.mean), resize, pipeline.crop)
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


def _test_images(channels: int, resize: list[int], crop: list[int]) -> list[Image.Image]:
    """Return random images, wide and tall, that the resize will enlarge or reduce."""
    side = resize[0]
    # The last leaves 4k + 3 spare columns, which the two roundings of a crop split differently.
    sizes = [(37, 53), (61, 29), (side + 45, side + 18), (side, crop[1] + side // 4 * 4 + 3)]
    rng = np.random.default_rng(0)
    return [as_image(rng.integers(0, 256, (channels, *size), dtype=np.uint8)) for size in sizes]


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() < _TOLERANCE)


def choose_normalisation(
    pipeline: Pipeline | None, model: ModelSettings, grey: bool
) -> tuple[list[float], list[float]]:
    """Return the stated mean and deviation, else the pipeline's, else none. `grey` means one channel."""
    if grey and len(model.mean or (pipeline.mean if pipeline else [])) > 1:
        raise InputError(
            "The network takes one channel, so --mean and --std (model.mean, model.std) take one value each."
        )
    if model.mean:
        return list(model.mean), list(model.std)
    return ([0.0], [1.0]) if pipeline is None else _own_normalisation(pipeline)


def _own_normalisation(pipeline: Pipeline) -> tuple[list[float], list[float]]:
    """Return the declared mean and deviation, or measured ones if the transform also scales in other ways."""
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
