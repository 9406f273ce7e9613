"""Settings of the detector: sampling, references, features, fitting and the false positive rate."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, TypeAdapter

from bater.core.errors import InputError
from bater.settings.base import Count, CountOrZero, Distinct, Name, Real, Section, Share, listed

Corruption = Literal[
    "noise", "jpeg", "blur", "sharpen", "brightness", "contrast", "gamma", "resize", "rotate", "moire",
    "saturation", "posterise", "marks", "border",
]  # fmt: skip


def _layer_names(value: Any) -> Any:
    if value == []:
        raise ValueError("name at least one layer, or write auto")
    return [] if value == "auto" else [value] if isinstance(value, str) else value


def _corruptions(value: Any) -> Any:
    # Not as a plain union, which would complain once for each of its members.
    kinds: TypeAdapter[list[Corruption]] = TypeAdapter(Annotated[list[Corruption], Distinct])
    return value if value == "auto" else kinds.validate_python(listed(value), strict=True)


class SampleSettings(Section):
    passes: Annotated[int, Field(ge=1, le=256)] = 4
    blocks: CountOrZero = 128
    pca: CountOrZero = 0
    keep_raw: bool = False
    noise_draws: Annotated[int, Field(ge=1, le=1024)] = 32


class ReferenceSettings(Section):
    per_class: Count = 400


class FeatureSettings(Section):
    distance: Literal["wasserstein", "kl"] = "wasserstein"
    reduce: Literal["min", "mean", "pooled"] = "min"


class RefitSettings(Section):
    """The `detector.refit` section: rounds of attacking the detector and fitting it again."""

    rounds: CountOrZero = 0
    images: CountOrZero = 500
    steps: Count = 30
    restarts: Count = 3


class DetectorSettings(Section):
    name: str = "invariant_fast"
    # `auto` is held as the empty list.
    layers: Annotated[
        list[Name], BeforeValidator(_layer_names), PlainSerializer(lambda names: names or "auto")
    ] = Field(default=[])
    signals: Annotated[list[Name], BeforeValidator(listed), Distinct] = Field(default=[])
    alarms: Annotated[list[Name], BeforeValidator(listed), Distinct] = Field(default=[])
    rules: Literal["one", "per_attack", "clean_only"] = "per_attack"
    evaluation_only: Annotated[list[Name], BeforeValidator(listed)] = Field(default=[])
    traces: Annotated[list[Name], BeforeValidator(listed), Distinct] = Field(default=[])
    selection: Literal["greedy", "ranked"] = "greedy"
    max_layers: Count = 3
    max_share: Annotated[Real, Field(gt=0, le=1)] = 0.25
    corruptions: Annotated[list[Corruption] | Literal["auto"], PlainValidator(_corruptions)] = "auto"
    fpr: Share = 0.05
    witness_share: Share = 0.8
    refit: RefitSettings = RefitSettings()


def calibration_images_needed(fpr: float) -> int:
    """Return the fewest calibration images n whose smallest p-value, 1 / (n + 1), is at most `fpr`."""
    return max(1, math.ceil(1 / fpr - 1e-9) - 1)


def require_resolvable(fpr: float, calibration_images: int, name: str = "detector.fpr") -> None:
    """Raise an InputError about the parameter `name` if `fpr` is outside (0, 1) or needs more images."""
    if not 0 < fpr < 1:
        raise InputError(f"{name} must lie between 0 and 1, but it is {fpr}.")
    needed = calibration_images_needed(fpr)
    if calibration_images < needed:
        raise InputError(
            f"{name} = {fpr:g} needs at least {needed} clean calibration images, and there are "
            f"{calibration_images}. Raise {name}, or calibrate on more images."
        )
