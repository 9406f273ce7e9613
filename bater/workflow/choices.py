"""Choosing the parameters of `bater init --data` from the size, colour and number of the user's images."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
from PIL import Image

from bater.core.errors import InputError, listing
from bater.data.classes import chosen_classes, describe_classes, describe_splits, label_numbers
from bater.data.files import entries
from bater.data.prepare import held_out_mask
from bater.data.readers.layouts import open_source
from bater.data.readers.named import DOWNLOADS
from bater.data.readers.source import Source
from bater.data.splits import split_images
from bater.runtime.decode import decode
from bater.runtime.depth import dark_warnings
from bater.settings import NO_WITNESS, DataSettings, Settings, calibration_images_needed, parse_settings
from bater.workflow import presets

PHOTO_PRESET = "imagenet-pets"
_NAME = "custom"
_PICTURES_SEEN = 64
_LENET_SIDE, _TINY_SIDE, _PHOTO_SIDE = 16, 32, 64
# Two to fit and two to evaluate, as the split demands.
_FEWEST_BESIDE_CALIBRATION = 4
_ENOUGH_TO_FIT = 300
_ENOUGH_HELD_OUT = 200


@dataclass(frozen=True)
class Choice:
    """The parameter values that `bater init` has chosen, and the notes that it prints about them."""

    values: dict[str, Any]
    notes: list[str]


@dataclass(frozen=True)
class Labelled:
    """The user's labelled images, with their median size, whether they are grey, and any warnings."""

    source: Source
    height: int
    width: int
    grey: bool
    warnings: list[str]


def open_labelled(path: Path) -> Labelled:
    """Open the labelled images at `path`, and decode a few to find their size and colour."""
    source = open_source(_NAME, path)
    if len(source.classes) < 2:
        raise InputError(
            f"A classifier needs two classes or more. {path} has: {listing(source.classes) or 'none'}."
        )
    chosen_classes(source.classes, [])
    return Labelled(source, *_look(source))


def choose(path: Path) -> Choice:
    """Choose a preset, an image size and the sizes of the splits for the labelled images at `path`."""
    images = open_labelled(path)
    longest = max(images.height, images.width)
    if images.grey and longest <= _TINY_SIDE:
        preset, size = presets.BASE, [max(images.height, _LENET_SIDE), max(images.width, _LENET_SIDE)]
    else:
        side = _TINY_SIDE if longest <= _TINY_SIDE else _PHOTO_SIDE
        preset, size = PHOTO_PRESET, [side, side]
    values = presets.values(preset)
    # The default witness is made for digits and their large budget.
    values["witness"]["name"] = NO_WITNESS
    # The preset's classes, limits and shares suit its own data only.
    data = values["data"] = presets.values(presets.BASE)["data"]
    data.update(size=size, channels=1 if images.grey else 3)
    reading = (
        f"They are read at {size[0]} x {size[1]}, for {values['model']['name']}, trained and attacked as in "
        f"the preset {preset}. To guard a model that you already serve, at its own size, add --model."
    )
    return Choice(values, choose_splits(images, values, reading))


def choose_splits(images: Labelled, values: dict[str, Any], reading: str) -> list[str]:
    """Set the sizes of the splits in `values` to suit the images, and return notes for the user.

    `reading` is the note on how the images will be resized.
    """
    source, data = images.source, values["data"]
    data["name"] = _NAME
    settings = parse_settings(values)
    held_out = _count_held_out(source, settings)
    needed = calibration_images_needed(settings.detector.fpr)
    data["calibration"] = max(needed, min(data["calibration"], held_out // 3))
    if settings.detector.rules != "clean_only":
        wanted_share = round(_ENOUGH_TO_FIT / (held_out - data["calibration"]), 2)
        data["fit_share"] = max(data["fit_share"], min(wanted_share, 0.5))
    values["train"]["validation"] = min(settings.train.validation, (len(source) - held_out) // 10)
    _try_split(source, parse_settings(values))

    notes = [
        f"Found {len(source):,} images in {len(source.classes)} classes, {held_out:,} of them to hold out. "
        f"They look {'grey' if images.grey else 'coloured'}, about {images.height} x {images.width}.",
        *describe_classes(source.classes),
        *describe_splits(source),
        *images.warnings,
        reading,
    ]
    if held_out < _ENOUGH_HELD_OUT:
        notes.append("With so few images, the detector and its metrics will be rough.")
    return notes


def describe_data(path: Path, data: DataSettings) -> list[str]:
    """Return lines that describe the classes and splits at `path`, as these settings will read them."""
    if data.name in DOWNLOADS and path.is_dir() and not entries(path):
        return []  # the run downloads it
    try:
        source = open_source(data.name, path, data.classes)
        return [*describe_classes(chosen_classes(source.classes, data.classes)), *describe_splits(source)]
    except InputError as error:  # the mend may be an edit of the params.yaml that is about to be written
        return [f"warning: as it is, the run will stop. {error}"]


def _look(source: Source) -> tuple[int, int, bool, list[str]]:
    """Decode a few images, and return their median height and width, whether all are grey, and warnings."""
    parts = [part for part in source.parts if part.labels]
    parts = parts[:: math.ceil(len(parts) / _PICTURES_SEEN) or 1]
    sizes, peaks, grey, failure = [], [], True, "there are none"
    for part in parts:
        for name, picture in islice(part.pictures(), _PICTURES_SEEN // len(parts)):
            try:
                image = decode(picture)
            except InputError as error:  # `prepare` lists them all
                failure = f"{name}: {error}"
                continue
            sizes.append(image.size)
            peaks += [image.peak] if image.peak else []
            grey = grey and (
                image.stored.mode == "L" or all(_is_grey(strip) for _, strip in image.strips("RGB"))
            )
            del image  # or two large photos would be in memory at once
    if not sizes:
        raise InputError(f"None of the first images can be read: {failure}")
    widths, heights = zip(*sizes, strict=True)
    return median_low(heights), median_low(widths), grey, dark_warnings(peaks)


def _is_grey(image: Image.Image) -> bool:
    pixels = np.asarray(image)
    return bool((pixels == pixels[..., :1]).all())


def _count_held_out(source: Source, settings: Settings) -> int:
    """Return the number of held-out images. Raise an InputError if they are too few for a detector."""
    share, fpr = settings.data.holdout, settings.detector.fpr
    sizes = Counter(label for part in source.parts for label in part.labels).values()
    count = sum(len(part.labels) for part in source.parts if part.held_out)
    needed = calibration_images_needed(fpr) + _FEWEST_BESIDE_CALIBRATION
    if 0 < count < sum(sizes):
        advice = f"Put at least {needed} in the test or val split."
    else:
        count = sum(min(max(round(share * size), 1), size - 1) for size in sizes)
        # Each class's share is rounded, which can cost half an image.
        advice = f"Bring at least {math.ceil((needed + len(sizes) / 2) / share)} images in all."
    if count < needed:
        raise InputError(
            f"There are too few images. Of {sum(sizes)}, {count} would be held out, and it takes {needed} to "
            f"fit a detector, judge it and set its alarm at detector.fpr = {fpr:g}. {advice} "
            "Metrics to trust take some thousands."
        )
    return count


def _try_split(source: Source, settings: Settings) -> None:
    """Split the images as `prepare` will, so that a class with too few images raises an InputError now."""
    labels, held_out = label_numbers(source, source.classes), held_out_mask(source)
    try:
        split_images(labels, held_out, source.classes, settings.data, settings.seed)
    except InputError as error:
        raise InputError(f"{error} To get a params.yaml to edit, name a preset with --preset.") from None
