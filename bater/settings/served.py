"""Settings for a model that the user already serves, and the preprocessing that it is served with."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bater.settings.base import CountOrZero, OptionalText, Section
from bater.settings.data import MAX_SIDE

Interpolation = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
Sides = Annotated[
    list[Annotated[int, Field(ge=4, le=MAX_SIDE)]],
    Field(max_length=2),
    BeforeValidator(lambda value: [] if value is None else [value] if type(value) is int else value),
]


class Preprocessing(Section):
    """How an image file becomes a served model's input, before the normalisation.

    `resize` is [short side], or [height, width] to squash. `crop` is the height and width of the centre that
    is kept. With an odd number of spare pixels, `crop_rounding` says where it starts: torchvision rounds half
    to even, and transformers rounds down. `backend` is the library that resizes, since the two differ in the
    last bits. With `upright`, the EXIF orientation is applied. An alpha channel is always dropped.
    """

    resize: Annotated[Sides, Field(min_length=1)]
    crop: Annotated[Sides, Field(min_length=2)]
    interpolation: Interpolation
    crop_rounding: Literal["half_even", "down"] = "half_even"
    backend: Literal["pillow", "torch"] = "pillow"
    upright: bool = False

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if any(cropped > resized for cropped, resized in zip(self.crop, self.resize * 2, strict=False)):
            raise ValueError(f"the crop {self.crop} is larger than the resized image, {self.resize}")
        return self

    def describe(self) -> str:
        """Return the resizing and the cropping in a few words."""
        size = (
            f"the short side to {self.resize[0]}"
            if len(self.resize) == 1
            else "to {} x {}".format(*self.resize)
        )
        crop = "" if self.crop == self.resize else ", crop the centre {} x {}".format(*self.crop)
        return f"resize {size} ({self.interpolation}){crop}"


class ServedSettings(Section):
    """The `served` section. Empty values, and `upright: auto`, take the published model's preprocessing."""

    enabled: bool = False
    labels: OptionalText = ""
    class_names: OptionalText = ""
    resize: Sides = Field(default=[])
    crop: Sides = Field(default=[])
    interpolation: Annotated[Interpolation | Literal[""], BeforeValidator(lambda value: value or "")] = ""
    upright: bool | Literal["auto"] = "auto"
    max_side: CountOrZero = 800
    second_network: OptionalText = "timm/mobilenetv3_small_100.lamb_in1k"
