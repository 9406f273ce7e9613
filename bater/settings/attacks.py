"""Settings of the standard attacks, which ignore the detector, and the adaptive ones, which target it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bater.settings.base import Count, CountOrZero, Distinct, NonNegative, PlainName, Positive, Section

STANDARD_ATTACKS = ("fgsm", "pgd", "cw")
ADAPTIVE_ATTACKS = ("joint", "selective", "orthogonal", "matching", "gradient_free")
# Prefixes of the names of further attacks that count toward evasion.
AUTOATTACK, TRANSFER = "outside_", "transfer_"


def _attack_name(name: str) -> str:
    if name in ("train", "clean", "all", *STANDARD_ATTACKS, *ADAPTIVE_ATTACKS):
        raise ValueError("that name is taken by the workflow")
    return name


def _adaptive_name(name: str) -> str:
    # They share the keys of metrics.json, and the report's legends.
    taken = ("all", "clean", "eps", "harmless", "late", "missed", "n", *STANDARD_ATTACKS)
    if name in taken or name.startswith(("evasion", AUTOATTACK, TRANSFER)):
        raise ValueError("that name is taken by the workflow")
    return name


class FgsmSettings(Section):
    images: CountOrZero = 0
    draws: Count = 8


class PgdSettings(Section):
    images: CountOrZero = 0
    draws: Count = 4
    steps: Count = 40
    relative_step: Positive = 0.3333
    stop_below: Annotated[float, Field(ge=0, lt=0.5)] = 0.0


class CwSettings(Section):
    images: CountOrZero = 500
    draws: Count = 2
    steps: Count = 100
    searches: Count = 3
    step_size: Positive = 0.2
    initial_const: Positive = 1.0
    confidence: NonNegative = 0.0
    hold: Annotated[float, Field(ge=0, le=1)] = 0.75


class ExtraAttackSettings(Section):
    """One entry of `attack.extra`: a Foolbox attack or the user's own, run beside the standard three."""

    unknown_key_advice = " Foolbox's arguments go under options."

    # A file in bater/attacks/standard/methods/.
    method: PlainName = "foolbox"
    foolbox: str = ""
    options: dict[str, bool | int | float | str] = Field(default={})
    eps: Positive | None = None
    images: CountOrZero = 0
    draws: Count = 4
    hold: Annotated[float, Field(ge=0, le=1)] = 0.75

    @model_validator(mode="before")
    @classmethod
    def _is_a_mapping(cls, values: Any) -> Any:
        if not isinstance(values, dict | cls):
            raise ValueError("write an attack as {foolbox: CLASS}")
        return values

    @model_validator(mode="after")
    def _names_one_attack(self) -> Self:
        if self.method in STANDARD_ATTACKS:
            raise ValueError(f"{self.method} always runs. For a second one, name its class under foolbox")
        if (self.method == "foolbox") != bool(self.foolbox):
            raise ValueError(
                "name either a class of Foolbox under foolbox, or a file of your own under method"
            )
        return self


class AttackSettings(Section):
    eps: Annotated[float, Field(ge=0, le=1)] = 0.3
    round_to_8_bits: bool = True
    batch_size: Count = 128
    fgsm: FgsmSettings = FgsmSettings()
    pgd: PgdSettings = PgdSettings()
    cw: CwSettings = CwSettings()
    extra: dict[Annotated[PlainName, AfterValidator(_attack_name)], ExtraAttackSettings] = Field(default={})

    @property
    def names(self) -> list[str]:
        """The names of the standard attacks, then those of the extra ones."""
        return [*STANDARD_ATTACKS, *self.extra]

    def of(self, name: str) -> FgsmSettings | PgdSettings | CwSettings | ExtraAttackSettings:
        """The settings of the attack with this name."""
        return getattr(self, name) if name in STANDARD_ATTACKS else self.extra[name]

    def method_of(self, name: str) -> str:
        """The name of the module in bater/attacks/standard/methods that implements this attack."""
        return name if name in STANDARD_ATTACKS else self.extra[name].method


class AdaptiveSettings(Section):
    attacks: Annotated[list[Annotated[PlainName, AfterValidator(_adaptive_name)]], Distinct] = Field(
        default=list(ADAPTIVE_ATTACKS)
    )
    images: CountOrZero = 100
    steps: Count = 30
    restarts: Count = 3
    queries: Count = 150
    joint_weight: Positive = 1.0
    outside: Annotated[list[Literal["apgd", "apgd_targeted", "fab", "square"]], Distinct] = Field(default=[])
    outside_steps: Count = 100
    outside_queries: Count = 5000
    outside_targets: Count = 9
    transfer_from: Annotated[list[str], Distinct] = Field(default=[])

    @property
    def names(self) -> list[str]:
        """The names of all attacks that count toward evasion."""
        outside = [AUTOATTACK + name for name in self.outside]
        return [*self.attacks, *outside, *(TRANSFER + name for name in self.transfer_from)]
