"""Settings of the witness, the network beside the model that says whether an image could be of its answer."""

from typing import Annotated

from pydantic import Field

from bater.settings.base import Count, CountOrZero, OptionalText, Positive, Real, Section

NO_WITNESS, RANDOMISED = "none", "randomised"


class WitnessSettings(Section):
    """The `witness` section. All but `name` are for a witness that is trained."""

    name: str = NO_WITNESS
    weights: OptionalText = ""
    width: Positive = 0.5
    side: CountOrZero = 0
    eps: Annotated[Real, Field(ge=0, le=1)] = 0.32
    epochs: Count = 25
    batch_size: Annotated[int, Field(ge=2)] = 64
    lr: Positive = 0.015
    steps: Count = 4

    @property
    def enabled(self) -> bool:
        return self.name != NO_WITNESS

    @property
    def is_trained(self) -> bool:
        return self.name not in (NO_WITNESS, RANDOMISED)
