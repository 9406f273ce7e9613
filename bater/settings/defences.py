"""Settings of the comparison between defences."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bater.settings.base import Count, Distinct, OptionalText, PlainName, Positive, Section
from bater.settings.training import ThreatModelSettings, TrainSettings

MOST_STORED_BYTES = 2 << 30


class DefenceSettings(Section):
    """With nothing set, the run's own network, predicting as it always does."""

    train: TrainSettings = TrainSettings()
    twin: bool = False
    predict: Literal["plain", "onpure", "offpure"] = "plain"
    channel: ThreatModelSettings = ThreatModelSettings(kind="gaussian", noise=0.3)
    draws: Annotated[int, Field(ge=1, le=256)] = 5
    stored: Count = 100

    @property
    def trains(self) -> bool:
        return self.twin or bool(self.train.model_fields_set)

    def training(self, of_run: TrainSettings) -> TrainSettings:
        """The run's, with the keys that this defence names in their place."""
        return of_run.model_copy(
            update={key: getattr(self.train, key) for key in self.train.model_fields_set}
        )

    def problem(self, shape: tuple[int, int, int]) -> str:
        """Why it cannot predict on images of this shape, if it cannot."""
        size = 8 * self.draws * len(self.channel.leaves) * self.stored * math.prod(shape)
        if self.predict == "plain" or size <= MOST_STORED_BYTES:
            return ""
        return (
            f"{self.predict} would hold {size / 2**30:.1f} GB for {self.stored} stored images "
            f"and {self.draws} draws, and the limit is {MOST_STORED_BYTES >> 30} GB. Lower stored or draws"
        )

    @model_validator(mode="after")
    def _threat_model_suits_the_prediction(self) -> Self:
        if self.predict == "plain" and (unused := self.model_fields_set & {"channel", "draws", "stored"}):
            raise ValueError(
                f"{min(unused)} is for predict: onpure or offpure. A channel to train with goes under train"
            )
        if not all(leaf.noise for leaf in self.channel.leaves):
            raise ValueError(
                f"{self.predict} weighs by the channel's density, so each part needs noise above 0"
            )
        return self


class ComparisonSettings(Section):
    compare: dict[PlainName, DefenceSettings] = Field(default={})
    images: Count = 200
    eps: Annotated[list[Positive], Distinct, Field(min_length=1)] = Field(default=[1.0, 2.0, 3.0])
    steps: Annotated[int, Field(ge=2)] = 50
    outliers: OptionalText = ""
