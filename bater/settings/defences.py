"""Settings of the comparison between defences."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bater.settings.base import Count, Distinct, OptionalText, PlainName, Positive, Section
from bater.settings.training import ThreatModelSettings, TrainSettings

MOST_STORED_BYTES = 2 << 30


class DefenceSettings(Section):
    """One entry of `defences.compare`. With nothing set, it is the run's own network and prediction."""

    train: TrainSettings = TrainSettings()
    twin: bool = False
    predict: Literal["plain", "onpure", "offpure"] = "plain"
    channel: ThreatModelSettings = ThreatModelSettings(kind="gaussian", noise=0.3)
    draws: Annotated[int, Field(ge=1, le=256)] = 5
    stored: Count = 100

    @property
    def trains(self) -> bool:
        """Whether this defence needs a network of its own to be trained."""
        return self.twin or bool(self.train.model_fields_set)

    def training(self, of_run: TrainSettings) -> TrainSettings:
        """Return the run's training settings, overridden by the keys that this defence sets under `train`."""
        return of_run.model_copy(
            update={key: getattr(self.train, key) for key in self.train.model_fields_set}
        )

    def problem(self, shape: tuple[int, int, int]) -> str:
        """Return the reason why this defence cannot predict on images of this shape, or "" if it can."""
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
                f"{min(unused)} is for predict: onpure or offpure. "
                "A threat model to train with goes under train"
            )
        if not all(leaf.noise for leaf in self.channel.leaves):
            raise ValueError(
                f"{self.predict} weighs by the threat model's density, so each part needs noise above 0"
            )
        return self


class ComparisonSettings(Section):
    """The `defences` section: which defences to compare, and how hard to attack them."""

    compare: dict[PlainName, DefenceSettings] = Field(default={})
    images: Count = 200
    eps: Annotated[list[Positive], Distinct, Field(min_length=1)] = Field(default=[1.0, 2.0, 3.0])
    steps: Annotated[int, Field(ge=2)] = 50
    outliers: OptionalText = ""
