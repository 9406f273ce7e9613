"""The preprocessing that the user gives `bater init --model`: as flags, or as a function of their own."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.data.readers.source import Source
from bater.models.factory import split_factory, users_function
from bater.models.loaders.preprocessing import missing_steps, unstated_error
from bater.runtime.description import NetworkSpec
from bater.workflow.matching_steps import match_steps

_PHOTOS = 64


@dataclass(frozen=True)
class Stated:
    """The values of --resize, --crop, --interpolation, --mean, --std and --preprocess.

    The other fields are what `with_found_steps` learns from that function. `error` is in grey levels.
    """

    resize: list[int] = field(default_factory=list)
    crop: list[int] = field(default_factory=list)
    interpolation: str = ""
    mean: list[float] = field(default_factory=list)
    std: list[float] = field(default_factory=list)
    preprocess: str = ""
    upright: bool | str = "auto"
    details: dict[str, Any] = field(default_factory=dict)
    channels: int = 3
    error: float = 0.0

    def steps(self) -> dict[str, Any]:
        """Return the steps as values of the section `served`. A resize to HxW needs no crop."""
        crop = self.crop or (self.resize if len(self.resize) == 2 else [])
        sizes = {"resize": list(self.resize), "crop": (crop * 2)[:2], "interpolation": self.interpolation}
        return sizes | {"upright": self.upright, "details": dict(self.details)}

    def require_all(self, published: NetworkSpec | None) -> None:
        """Raise an InputError unless every step is stated. `published` has values to suggest."""
        missing = missing_steps(self.resize, self.steps()["crop"], self.interpolation)
        if missing := missing + ([] if self.mean else ["mean", "std"]):
            raise unstated_error(missing, published)


def with_found_steps(stated: Stated, source: Source) -> Stated:
    """Return the steps that match the function of --preprocess, if there is one.

    Raises an InputError if none do, or if another flag contradicts the function.
    """
    if not stated.preprocess:
        return stated
    wanted = np.random.default_rng(0).choice(len(source), min(len(source), _PHOTOS), replace=False)
    pictures = [picture for *_, picture in source.pictures_at(set(wanted.tolist()))]
    if len(photos := [each for each in pictures if isinstance(each, Path)]) < len(pictures):
        raise InputError("--preprocess is given each photo's path, so --data must be a folder of photos.")
    with users_function(*split_factory(stated.preprocess), "prepares no input") as function:
        match = match_steps(function, stated.preprocess, photos)
    steps = match.steps.model_dump(exclude_defaults=True)
    own = {key: steps.pop(key) for key in ("resize", "crop", "interpolation")}
    own |= {"mean": match.mean, "std": match.std}
    for key, value in (stated.steps() | {"mean": stated.mean, "std": stated.std}).items():
        if key in own and value and value != own[key] and not _same_numbers(key, value, own[key]):
            raise InputError(
                f"--{key} is {value}, and {stated.preprocess} has {own[key]}. Leave out --{key}."
            )
    upright = steps.pop("upright", False)
    # These would otherwise follow from the filter's name, or from a published model.
    steps |= match.steps.model_dump(include={"reader", "backend", "crop_rounding"})
    return replace(stated, **own, upright=upright, details=steps, channels=match.channels, error=match.error)


def _same_numbers(key: str, stated: list[float], found: list[float]) -> bool:
    return key in ("mean", "std") and np.allclose(stated, found, rtol=1e-3, atol=1e-4)
