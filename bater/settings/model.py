"""Settings of the network."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bater.settings.base import Mode, OptionalText, Positive, Real, Section


class ModelSettings(Section):
    name: str = "lenet"
    mode: Mode = "bayesian"
    width: Annotated[Real, Field(gt=0, le=8)] = 1.0
    pretrained: bool = True
    weights: OptionalText = ""
    mean: list[Real] = Field(default=[])
    std: list[Positive] = Field(default=[])
    initial_log_std: Annotated[Real, Field(ge=-20, le=0)] = -5.0
    relative_std: Annotated[Real, Field(gt=0, le=1)] = 0.02

    @model_validator(mode="after")
    def _mean_and_std_come_together(self) -> Self:
        if len(self.mean) != len(self.std) or len(self.mean) not in (0, 1, 3):
            raise ValueError("model.mean and model.std must both be empty, or both hold one value a channel")
        return self
