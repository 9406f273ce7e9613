"""Settings for a model that the user already serves, and the preprocessing that it is served with."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bater.settings.base import CountOrZero, Name, OptionalText, Section, Share, listed
from bater.settings.data import MAX_SIDE

# Pillow's filters, OpenCV's, and those of PyTorch on a tensor.
Interpolation = Literal[
    "bilinear", "bicubic", "nearest", "box", "hamming", "lanczos",
    "cv2-linear", "cv2-cubic", "cv2-nearest", "cv2-area", "cv2-lanczos4",
    "torch-bilinear", "torch-bicubic", "torch-nearest", "torch-bilinear-antialias", "torch-bicubic-antialias",
]  # fmt: skip
_AVERAGING = ("bilinear", "bicubic", "box", "hamming", "lanczos", "cv2-area")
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
    last bits of Pillow's filters. `side_rounding` is that of a side which keeps the proportions.

    With `letterbox`, the image is scaled to fit into `crop` and put at its centre or top left, on the colour
    `fill`. `reader` decodes the file. With `upright`, the EXIF orientation is applied. An alpha channel is
    dropped, or with `on_white` laid on white. With `bgr`, the network gets the normalised channels reversed.
    """

    resize: Annotated[Sides, Field(min_length=1)]
    crop: Annotated[Sides, Field(min_length=2)]
    interpolation: Interpolation
    crop_rounding: Literal["half_even", "down"] = "half_even"
    backend: Literal["pillow", "torch"] = "pillow"
    upright: bool = False
    side_rounding: Literal["down", "nearest"] = "down"
    letterbox: Literal["", "centre", "corner"] = ""
    fill: Annotated[list[Annotated[int, Field(ge=0, le=255)]], Field(min_length=1, max_length=3)] = Field(
        default=[0]
    )
    reader: Literal["pillow", "cv2", "cv2-grey"] = "pillow"
    on_white: bool = False
    bgr: bool = False

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if any(cropped > resized for cropped, resized in zip(self.crop, self.resize * 2, strict=False)):
            raise ValueError(f"the crop {self.crop} is larger than the resized image, {self.resize}")
        if self.letterbox and (self.resize != self.crop or len(self.fill) == 2):
            raise ValueError("letterboxing needs a resize to HxW, no other crop, and a fill of 1 or 3 values")
        return self

    @property
    def has_pillows_filter(self) -> bool:
        return "-" not in self.interpolation

    @property
    def skips_pixels(self) -> bool:
        """Whether the filter reads only a few pixels for each result, however large the photo is."""
        return not (self.interpolation in _AVERAGING or self.interpolation.endswith("antialias"))

    def describe(self) -> str:
        """Return the resizing and the cropping in a few words."""
        size = (
            f"the short side to {self.resize[0]}"
            if len(self.resize) == 1
            else "to {} x {}".format(*self.resize) + " with letterboxing" * bool(self.letterbox)
        )
        crop = "" if self.crop == self.resize else ", crop the centre {} x {}".format(*self.crop)
        return f"resize {size} ({self.interpolation}){crop}{', as BGR' * self.bgr}"


class ServedSettings(Section):
    """The `served` section. Empty values, and `upright: auto`, take the published model's preprocessing."""

    enabled: bool = False
    labels: OptionalText = ""
    class_names: OptionalText = ""
    resize: Sides = Field(default=[])
    crop: Sides = Field(default=[])
    interpolation: Annotated[Interpolation | Literal[""], BeforeValidator(lambda value: value or "")] = ""
    upright: bool | Literal["auto"] = "auto"
    details: dict[str, Any] = Field(default={})
    multi_label: Annotated[list[Share], BeforeValidator(listed)] = Field(default=[])
    protected_labels: Annotated[list[Name], BeforeValidator(listed)] = Field(default=[])
    max_side: CountOrZero = 800
    second_network: OptionalText = "timm/mobilenetv3_small_100.lamb_in1k"
