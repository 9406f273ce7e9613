"""Settings of the evaluation, the audits and the optional experiments."""

from typing import Annotated, Literal

from pydantic import Field

from bater.settings.base import Count, Distinct, Section

EVERY_ATTACK = "detection"


class EvaluateSettings(Section):
    resamples: Annotated[int, Field(ge=100)] = 1000


class AuditSettings(Section):
    budget: Count = 50
    max_repeats: Count = 2


class ExperimentSettings(Section):
    detectors: Annotated[list[str], Distinct] = Field(default=[])
    networks: Annotated[list[Literal["twin"]], Distinct] = Field(default=[])
    passes: Annotated[list[Annotated[int, Field(ge=1, le=256)]], Distinct] = Field(default=[])
    # A whole number stays one, because DVC names a stage and its file as the value is written.
    noise_scales: Annotated[list[Annotated[int | float, Field(gt=0)]], Distinct] = Field(default=[])
    evasion_eps: Annotated[list[Annotated[int | float, Field(gt=0, le=1)]], Distinct] = Field(default=[])
    audits: Annotated[list[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*(-\d+)?$")]], Distinct] = Field(
        default=[]
    )
