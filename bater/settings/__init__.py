"""Every setting, with its type and its limits. docs/parameters.md says what each one does."""

import math
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from bater.errors import InputError, did_you_mean
from bater.settings.base import (
    Count,
    CountOrZero,
    Distinct,
    Mode,
    Name,
    NonNegative,
    OptionalText,
    PlainName,
    Positive,
    Section,
    Share,
    UnknownKeyError,
)
from bater.settings.defences import ComparisonSettings
from bater.settings.training import TrainSettings

STANDARD_ATTACKS = ("fgsm", "pgd", "cw")
AdaptiveAttack = Literal["joint", "selective", "orthogonal", "matching", "gradient_free"]
ADAPTIVE_ATTACKS: tuple[AdaptiveAttack, ...] = get_args(AdaptiveAttack)
OUTSIDE, TRANSFER = "outside_", "transfer_"

MAX_SIDE = 1024
Size = Annotated[
    list[Annotated[int, Field(ge=4, le=MAX_SIDE)]],
    Field(min_length=2, max_length=2),
    BeforeValidator(lambda value: [value, value] if type(value) is int else value),
]


def _layer_names(value: Any) -> Any:
    if value == []:
        raise ValueError("name at least one layer, or write auto")
    return [] if value == "auto" else [value] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


def _attack_name(name: str) -> str:
    if name in ("train", "clean", "all", *STANDARD_ATTACKS, *ADAPTIVE_ATTACKS):
        raise ValueError("that name is taken by the workflow")
    return name


class DataSettings(Section):
    name: Name = "mnist-5k"
    path: OptionalText = ""
    size: Size = Field(default=[28, 28])
    channels: Literal[1, 3] = 1
    classes: list[Name] = Field(default=[])
    holdout: Share = 0.4
    calibration: Count = 500
    fit_share: Share = 0.2
    train_limit: CountOrZero = 0
    test_limit: CountOrZero = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size[0], self.size[1]


class ModelSettings(Section):
    name: str = "lenet"
    mode: Mode = "bayesian"
    width: Annotated[float, Field(gt=0, le=8)] = 1.0
    pretrained: bool = True
    weights: OptionalText = ""
    mean: list[float] = Field(default=[])
    std: list[Positive] = Field(default=[])
    initial_log_std: Annotated[float, Field(ge=-20, le=0)] = -5.0
    relative_std: Annotated[float, Field(gt=0, le=1)] = 0.02

    @model_validator(mode="after")
    def _mean_and_std_come_together(self) -> Self:
        if len(self.mean) != len(self.std) or len(self.mean) not in (0, 1, 3):
            raise ValueError("model.mean and model.std must both be empty, or both hold one value a channel")
        return self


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
    unknown_key_advice = " Foolbox's arguments go under options."

    foolbox: str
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
        return [*STANDARD_ATTACKS, *self.extra]


class SampleSettings(Section):
    passes: Annotated[int, Field(ge=1, le=256)] = 4
    blocks: CountOrZero = 128
    pca: CountOrZero = 0
    keep_raw: bool = False
    noise_draws: Annotated[int, Field(ge=1, le=1024)] = 32


class ReferenceSettings(Section):
    per_class: Count = 400


class FeatureSettings(Section):
    distance: Literal["wasserstein", "kl"] = "wasserstein"
    reduce: Literal["min", "mean", "pooled"] = "min"


class RefitSettings(Section):
    rounds: CountOrZero = 0
    images: CountOrZero = 500
    steps: Count = 30
    restarts: Count = 3


class DetectorSettings(Section):
    # A caller who leaves out `name` and `rules` gets BATer as published. The presets ask for `combined`.
    name: str = "bater"
    # `auto` is held as the empty list.
    layers: Annotated[list[Name], BeforeValidator(_layer_names)] = Field(default=[])
    rules: Literal["one", "per_attack", "clean_only"] = "one"
    evaluation_only: Annotated[list[Name], BeforeValidator(_listed)] = Field(default=[])
    selection: Literal["greedy", "ranked"] = "greedy"
    max_layers: Count = 3
    max_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    fpr: Share = 0.05
    refit: RefitSettings = RefitSettings()


class EvaluateSettings(Section):
    resamples: Annotated[int, Field(ge=100)] = 1000


class AdaptiveSettings(Section):
    attacks: Annotated[list[AdaptiveAttack], Distinct] = Field(default=list(ADAPTIVE_ATTACKS))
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
        """Of every attack that counts toward evasion."""
        outside = [OUTSIDE + name for name in self.outside]
        return [*self.attacks, *outside, *(TRANSFER + name for name in self.transfer_from)]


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


class Settings(Section):
    seed: CountOrZero = 0
    device: str = "auto"
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    attack: AttackSettings = AttackSettings()
    sample: SampleSettings = SampleSettings()
    references: ReferenceSettings = ReferenceSettings()
    features: FeatureSettings = FeatureSettings()
    detector: DetectorSettings = DetectorSettings()
    adaptive: AdaptiveSettings = AdaptiveSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    defences: ComparisonSettings = ComparisonSettings()
    audit: AuditSettings = AuditSettings()
    experiments: ExperimentSettings = ExperimentSettings()

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for name in self.detector.evaluation_only:
            if name not in self.attack.names:
                raise ValueError(
                    f"detector.evaluation_only names {name!r}, which is no attack."
                    f"{did_you_mean(name, self.attack.names)} The attacks are {', '.join(self.attack.names)}"
                )
        if (
            set(self.attack.names) <= set(self.detector.evaluation_only)
            and self.detector.rules != "clean_only"
        ):
            raise ValueError(
                "detector.evaluation_only leaves no attack to fit on. Set detector.rules to clean_only"
            )
        if self.model.mode == "twin" and (self.experiments.networks or self.experiments.noise_scales):
            raise ValueError(
                "experiments.networks and experiments.noise_scales need weight noise, and model.mode is twin"
            )
        if self.detector.refit.rounds and self.detector.rules == "clean_only":
            raise ValueError("detector.refit fits on attacks, and detector.rules is clean_only")
        if self.experiments.audits and (self.detector.refit.rounds or self.detector.rules == "clean_only"):
            raise ValueError(
                "experiments.audits needs a detector that is fitted on the stored attacks, and on no others. "
                "It does not go with detector.refit.rounds, or with detector.rules: clean_only"
            )
        for name in self.adaptive.transfer_from:
            if name not in self.defences.compare:
                raise ValueError(
                    f"adaptive.transfer_from names {name!r}. Describe that network under defences.compare"
                )
        if self.adaptive.names and not self.adaptive.attacks:
            raise ValueError(
                "adaptive.outside and adaptive.transfer_from check adaptive.attacks, which is empty"
            )
        for name, defence in self.defences.compare.items():
            if problem := defence.training(self.train).problem():
                raise ValueError(f"defences.compare.{name}.train, on top of train: {problem}")
        return self


def parse_settings(values: Any) -> Settings:
    """Validate nested values. The error names each bad one by its dotted key."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(_describe(problem) for problem in error.errors())) from None


def _describe(problem: Any) -> str:
    key = [str(part) for part in problem["loc"] if part != "[key]"]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        unknown, hint = cause.args
        return f"{'.'.join([*key, unknown])} is not a parameter.{hint}"
    if problem["type"] == "missing":
        return f"{'.'.join(key)} is missing."
    if cause is not None:
        return f"{'.'.join(key)}: {cause}." if key else f"{cause}."
    return f"{'.'.join(key)}: {problem['msg']}, but it is {problem['input']!r}."


def calibration_images_needed(fpr: float) -> int:
    """The smallest n whose smallest p-value, 1 / (n + 1), can raise an alarm."""
    return max(1, math.ceil(1 / fpr - 1e-9) - 1)


def require_resolvable(fpr: float, calibration_images: int, name: str = "detector.fpr") -> None:
    if not 0 < fpr < 1:
        raise InputError(f"{name} must lie between 0 and 1, but it is {fpr}.")
    needed = calibration_images_needed(fpr)
    if calibration_images < needed:
        raise InputError(
            f"{name} = {fpr:g} needs at least {needed} clean calibration images, and there are "
            f"{calibration_images}. Raise {name}, or calibrate on more images."
        )
