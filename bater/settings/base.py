"""The value types that the settings share, and the base class of their sections."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bater.core.errors import did_you_mean
from bater.core.text import number


def read_fraction(value: Any) -> Any:
    """Return a fraction such as 8/255, which YAML reads as text, as a number, and other values as given."""
    return number(value) if isinstance(value, str) and "/" in value else value


def listed(value: Any) -> Any:
    """Return a single name or number as a list of one, and YAML's null as an empty list."""
    return [] if value is None else [value] if type(value) in (str, int, float) else value


Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Real = Annotated[float, BeforeValidator(read_fraction)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(gt=0, lt=1)]
# YAML reads `path:` as null, and a class or a layer called 3 as a number.
OptionalText = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Mode = Literal["bayesian", "twin", "unchanged"]
Norm = Literal["linf", "l2"]


def _plain_name(name: str) -> str:
    # It becomes a file's name, part of a command and part of a metric's dotted key.
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("a name takes lower-case letters, digits and _, and starts with a letter")
    return name


PlainName = Annotated[str, AfterValidator(_plain_name)]


def _each_once(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("list each value once")
    return values


Distinct = AfterValidator(_each_once)


class Section(BaseModel):
    """A frozen, strictly typed group of parameters that refuses unknown keys."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)
    unknown_key_advice: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    hint = did_you_mean(str(key), cls.model_fields)
                    known = f" Known here: {', '.join(cls.model_fields)}."
                    raise UnknownKeyError(str(key), (hint or known) + cls.unknown_key_advice)
        return values


class UnknownKeyError(ValueError):
    """A section was given a key that it does not have. The arguments are that key and a hint."""
