"""Settings of the standard attacks, which ignore the detector, and the adaptive ones, which target it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bater.settings.base import (
    Count,
    CountOrZero,
    Distinct,
    Name,
    NonNegative,
    PlainName,
    Positive,
    Real,
    Section,
    listed,
    read_fraction,
)

STANDARD_ATTACKS = ("fgsm", "pgd", "cw")
ADAPTIVE_ATTACKS = ("joint", "selective", "orthogonal", "matching", "gradient_free")
# Prefixes of the names of further attacks that count toward evasion.
AUTOATTACK, TRANSFER = "outside_", "transfer_"
# The attack on the images that all of adaptive.attacks left.
MULTI_TARGETED = "multi_targeted"
# The attackers who must reach a chosen class, or have no fitted file. A dot nests their metrics.
CHOSEN_CLASS, FROM_SOURCE = "chosen_class", "from_source"
OTHER_ATTACKERS = (CHOSEN_CLASS, FROM_SOURCE, f"{FROM_SOURCE}.{CHOSEN_CLASS}")
WITHOUT_GRADIENTS = ("gradient_free", f"{AUTOATTACK}square")


def _attack_name(name: str) -> str:
    if name in ("train", "clean", "all", *STANDARD_ATTACKS, *ADAPTIVE_ATTACKS):
        raise ValueError("that name is taken by the workflow")
    return name


def _adaptive_name(name: str) -> str:
    # They share the keys of metrics.json, and the report's legends.
    taken = {"all", "clean", "eps", "harmless", "late", "missed", "n", MULTI_TARGETED, *STANDARD_ATTACKS}
    taken |= {"improving", "gradient_agreement", "only_with_gradients", "only_without_gradients"}
    if name in (*taken, *OTHER_ATTACKERS) or name.startswith(("evasion", AUTOATTACK, TRANSFER)):
        raise ValueError("that name is taken by the workflow")
    return name


def _option(value: Any) -> Any:
    """Return an attack's argument with a fraction such as 8/255 as a number. Other text stays text."""
    try:
        return read_fraction(value)
    except ValueError:
        return value


class FgsmSettings(Section):
    """The `attack.fgsm` section: the fast gradient sign method."""

    images: CountOrZero = 0
    draws: Count = 8


class PgdSettings(Section):
    """The `attack.pgd` section: projected gradient descent."""

    images: CountOrZero = 0
    draws: Count = 4
    steps: Count = 40
    relative_step: Positive = 0.3333
    stop_below: Annotated[Real, Field(ge=0, lt=0.5)] = 0.0


class CwSettings(Section):
    """The `attack.cw` section: the L2 attack of Carlini and Wagner."""

    images: CountOrZero = 500
    draws: Count = 2
    steps: Count = 100
    searches: Count = 3
    step_size: Positive = 0.2
    initial_const: Positive = 1.0
    confidence: NonNegative = 0.0
    hold: Annotated[Real, Field(ge=0, le=1)] = 0.75


class SparseSettings(Section):
    """The `attack.sparse` section: attacks that change few pixels, and that no detector is fitted on."""

    norms: Annotated[list[Literal["l1", "l0"]], Distinct] = Field(default=["l1", "l0"])
    images: CountOrZero = 200
    draws: Count = 2
    steps: Count = 40
    l1_eps: Positive = 25.0

    @property
    def names(self) -> list[str]:
        return [f"sparse_{norm}" for norm in self.norms]


class ExtraAttackSettings(Section):
    """One entry of `attack.extra`: a Foolbox attack or the user's own, run beside the standard three."""

    unknown_key_advice = " Foolbox's arguments go under options."

    # A file in bater/attacks/standard/methods/.
    method: PlainName = "foolbox"
    foolbox: str = ""
    options: dict[str, Annotated[bool | int | float | str, BeforeValidator(_option)]] = Field(default={})
    eps: Positive | None = None
    images: CountOrZero = 0
    draws: Count = 4
    hold: Annotated[Real, Field(ge=0, le=1)] = 0.75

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
    """The `attack` section: the attacks on the classifier, which ignore the detector."""

    eps: Annotated[Real, Field(ge=0, le=1)] = 0.3
    protect: Annotated[list[Name], BeforeValidator(listed), Distinct] = Field(default=[])
    round_to_8_bits: bool = True
    batch_size: Count = 128
    fgsm: FgsmSettings = FgsmSettings()
    pgd: PgdSettings = PgdSettings()
    cw: CwSettings = CwSettings()
    sparse: SparseSettings = SparseSettings()
    extra: dict[Annotated[PlainName, AfterValidator(_attack_name)], ExtraAttackSettings] = Field(default={})

    @property
    def names(self) -> list[str]:
        """The names of the standard attacks, then those of the extra ones."""
        return [*STANDARD_ATTACKS, *self.extra]

    @property
    def sparse_names(self) -> list[str]:
        """The names of the sparse attacks. An entry of `extra` with such a name takes its place."""
        return [name for name in self.sparse.names if name not in self.extra]

    def of(self, name: str) -> FgsmSettings | PgdSettings | CwSettings | ExtraAttackSettings:
        """Return the settings of the standard or extra attack with this name."""
        return getattr(self, name) if name in STANDARD_ATTACKS else self.extra[name]

    def method_of(self, name: str) -> str:
        """Return the name of the module in bater/attacks/standard/methods that implements this attack."""
        return name if name in STANDARD_ATTACKS else self.extra[name].method


class AdaptiveSettings(Section):
    """The `adaptive` section: the attacks that try to fool the classifier and evade the detector."""

    attacks: Annotated[list[Annotated[PlainName, AfterValidator(_adaptive_name)]], Distinct] = Field(
        default=list(ADAPTIVE_ATTACKS)
    )
    images: CountOrZero = 100
    steps: Count = 30
    restarts: Count = 3
    queries: Count = 150
    joint_weight: Positive = 1.0
    targets: CountOrZero = 10
    long_steps: Count = 300
    random_steps: Count = 100
    outside: Annotated[list[Literal["apgd", "apgd_targeted", "fab", "square"]], Distinct] = Field(default=[])
    outside_steps: Count = 100
    outside_queries: Count = 5000
    outside_targets: Count = 9
    transfer_from: Annotated[list[str], Distinct] = Field(default=[])

    @property
    def attacks_survivors(self) -> bool:
        """Whether a multi-targeted attack runs last, on the images that have not evaded the detector."""
        return bool(self.attacks and self.targets)

    @property
    def names(self) -> list[str]:
        """The names of all attacks that count toward evasion."""
        outside = [AUTOATTACK + name for name in self.outside]
        last = [MULTI_TARGETED] if self.attacks_survivors else []
        return [*self.attacks, *last, *outside, *(TRANSFER + name for name in self.transfer_from)]
