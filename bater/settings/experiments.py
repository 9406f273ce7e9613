"""Settings of the evaluation, the audits and the optional experiments."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from bater.settings.base import Count, Distinct, Section, read_fraction

EVERY_ATTACK = "detection"


def _as_written(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, str) and " " in value:
        raise ValueError("write a fraction without spaces here, since it names a stage")
    validate(read_fraction(value))
    return value


# DVC names a stage and its file as the value is written. So a whole number stays one, and 8/255 stays text.
_AsWritten = WrapValidator(_as_written)


class EvaluateSettings(Section):
    resamples: Annotated[int, Field(ge=100)] = 1000


class AuditSettings(Section):
    budget: Count = 50
    max_repeats: Count = 2


class ExperimentSettings(Section):
    """The `experiments` section. Each value in one of its lists adds a stage."""

    detectors: Annotated[list[str], Distinct] = Field(default=[])
    networks: Annotated[list[Literal["twin"]], Distinct] = Field(default=[])
    passes: Annotated[list[Annotated[int, Field(ge=1, le=256)]], Distinct] = Field(default=[])
    noise_scales: Annotated[list[Annotated[int | float, Field(gt=0), _AsWritten]], Distinct] = Field(
        default=[]
    )
    evasion_eps: Annotated[list[Annotated[int | float, Field(gt=0, le=1), _AsWritten]], Distinct] = Field(
        default=[]
    )
    evasion_curve: Annotated[list[Annotated[int | float, Field(gt=0, lt=1), _AsWritten]], Distinct] = Field(
        default=[], max_length=1
    )
    smoothing: Annotated[list[Annotated[int | float, Field(gt=0, le=2), _AsWritten]], Distinct] = Field(
        default=[]
    )
    audits: Annotated[list[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*(-\d+)?$")]], Distinct] = Field(
        default=[]
    )
