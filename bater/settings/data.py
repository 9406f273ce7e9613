"""Settings of the images and their splits."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bater.settings.base import Count, CountOrZero, Name, OptionalText, Real, Section, Share

MAX_SIDE = 1024
Size = Annotated[
    list[Annotated[int, Field(ge=4, le=MAX_SIDE)]],
    Field(min_length=2, max_length=2),
    BeforeValidator(lambda value: [value, value] if type(value) is int else value),
]


class DataSettings(Section):
    name: Name = "mnist-5k"
    path: OptionalText = ""
    size: Size = Field(default=[28, 28])
    channels: Literal[1, 3] = 1
    white_level: Annotated[int, Field(ge=0, lt=1 << 31)] = 0
    classes: list[Name] = Field(default=[])
    holdout: Annotated[Real, Field(gt=0, le=1)] = 0.4
    calibration: Count = 500
    fit_share: Share = 0.2
    train_limit: CountOrZero = 0
    test_limit: CountOrZero = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size[0], self.size[1]
