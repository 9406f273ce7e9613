"""Settings of randomised smoothing and its certificate."""

from typing import Annotated

from pydantic import Field

from bater.settings.base import Count, Distinct, Positive, Real, Section

Votes = Annotated[int, Field(ge=10, le=100_000)]


class CertifySettings(Section):
    """The `certify` section. The noise itself is in `experiments.smoothing`."""

    votes: Votes = 100
    draws: Annotated[int, Field(ge=10, le=1_000_000)] = 1000
    alpha: Annotated[Real, Field(gt=0, lt=0.5)] = 0.001
    radii: Annotated[list[Positive], Distinct, Field(min_length=1)] = Field(default=[0.25, 0.5, 0.75])
    images: Count = 200
    attack_steps: Count = 20
    attack_draws: Count = 16
