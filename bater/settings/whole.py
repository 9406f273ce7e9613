"""All sections together, and the checks that span several of them."""

import re
from typing import Any, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from bater.core.errors import InputError, did_you_mean
from bater.settings.attacks import AdaptiveSettings, AttackSettings
from bater.settings.base import CountOrZero, Section, UnknownKeyError
from bater.settings.certify import CertifySettings
from bater.settings.data import DataSettings
from bater.settings.defences import ComparisonSettings
from bater.settings.detector import DetectorSettings, FeatureSettings, ReferenceSettings, SampleSettings
from bater.settings.experiments import EVERY_ATTACK, AuditSettings, EvaluateSettings, ExperimentSettings
from bater.settings.model import ModelSettings
from bater.settings.served import ServedSettings
from bater.settings.training import TrainSettings, with_budget
from bater.settings.witness import WitnessSettings


class Settings(Section):
    """The whole of params.yaml, validated. `parse_settings` builds one."""

    seed: CountOrZero = 0
    device: str = "auto"
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    served: ServedSettings = ServedSettings()
    attack: AttackSettings = AttackSettings()  # before the sections that follow its eps
    train: TrainSettings = TrainSettings()
    witness: WitnessSettings = WitnessSettings()
    sample: SampleSettings = SampleSettings()
    references: ReferenceSettings = ReferenceSettings()
    features: FeatureSettings = FeatureSettings()
    detector: DetectorSettings = DetectorSettings()
    adaptive: AdaptiveSettings = AdaptiveSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    defences: ComparisonSettings = ComparisonSettings()
    certify: CertifySettings = CertifySettings()
    audit: AuditSettings = AuditSettings()
    experiments: ExperimentSettings = ExperimentSettings()

    @property
    def witness_budget(self) -> float:
        """The L-inf budget that the witness is trained against. It covers that of the attacks."""
        return max(self.witness.eps, self.attack.eps)

    @field_validator("train", "defences")
    @classmethod
    def _threat_models_follow_the_attacks(cls, section: Section, info: ValidationInfo) -> Section:
        return with_budget(section, info.data["attack"].eps) if "attack" in info.data else section

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        named = dict.fromkeys(self.detector.traces, "traces")
        for name, key in (named | dict.fromkeys(self.detector.evaluation_only, "evaluation_only")).items():
            if name not in self.attack.names:
                raise ValueError(
                    f"detector.{key} names {name!r}, which is no attack."
                    f"{did_you_mean(name, self.attack.names)} The attacks are {', '.join(self.attack.names)}"
                )
        if (
            set(self.attack.names) <= set(self.detector.evaluation_only)
            and self.detector.rules != "clean_only"
        ):
            raise ValueError(
                "detector.evaluation_only leaves no attack to fit on. Set detector.rules to clean_only"
            )
        for name, extra in self.attack.extra.items():
            if extra.method == "transfer" and not (self.served.enabled and self.served.second_network):
                raise ValueError(f"attack.extra.{name} is made on served.second_network, and there is none")
        if self.model.mode == "twin" and (self.experiments.networks or self.experiments.noise_scales):
            raise ValueError(
                "experiments.networks and experiments.noise_scales need weight noise, and model.mode is twin"
            )
        if self.model.mode == "unchanged" and self.train.deviations == "curvature":
            raise ValueError(
                "train.deviations: curvature needs weights that learn, and model.mode is unchanged"
            )
        if self.detector.refit.rounds and self.detector.rules == "clean_only":
            raise ValueError("detector.refit fits on attacks, and detector.rules is clean_only")
        if self.experiments.audits and self.detector.alarms:
            raise ValueError(
                "experiments.audits takes a detector of one alarm, and detector.alarms adds more"
            )
        if self.experiments.audits and self.detector.rules == "clean_only":
            raise ValueError("experiments.audits changes rows of attacks, and detector.rules is clean_only")
        targets = [EVERY_ATTACK, *self.attack.names]
        for target in self.experiments.audits:
            if (name := target.partition("-")[0]) not in targets:
                raise ValueError(
                    f"experiments.audits names {name!r}, which is no attack."
                    f"{did_you_mean(name, targets)} The targets are {', '.join(targets)}"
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
        if self.experiments.evasion_curve and not self.adaptive.attacks:
            raise ValueError("experiments.evasion_curve repeats adaptive.attacks, which is empty")
        for name, defence in self.defences.compare.items():
            if problem := defence.training(self.train).problem():
                raise ValueError(f"defences.compare.{name}.train, on top of train: {problem}")
            if problem := defence.problem(self.data.shape):
                raise ValueError(f"defences.compare.{name}: {problem}")
        return self

    @model_validator(mode="after")
    def _served_model_is_left_as_it_is(self) -> Self:
        served = self.served
        if not served.enabled:
            if self.data.holdout == 1:
                raise ValueError(
                    "data.holdout is 1, which leaves nothing to train on. That needs served.enabled"
                )
            if self.model.name.partition("/")[0] in ("hf", "onnx"):
                raise ValueError("model.name is a Hugging Face or ONNX model, and those need served.enabled")
            if served.multi_label:
                raise ValueError("served.multi_label needs served.enabled")
            return self
        needs = {
            "model.mode: unchanged": self.model.mode == "unchanged",
            "attack.round_to_8_bits: true, since it attacks files": self.attack.round_to_8_bits,
            "an empty data.classes, since the model has its own": not self.data.classes,
            "train.epochs: 0, or a data.holdout under 1": self.data.holdout < 1 or not self.train.epochs,
            "served.protected_labels for a multi-label model, and attack.protect for any other": not (
                self.attack.protect if served.multi_label else served.protected_labels
            ),
            "an empty defences.compare": not self.defences.compare,
            "an empty experiments.networks": not self.experiments.networks,
            "an empty experiments.smoothing": not self.experiments.smoothing,
            "another served.second_network than the served model": (
                re.split("[.@]", served.second_network)[0] != re.split("[.@]", self.model.name)[0]
            ),
            "a timm model as served.second_network, or none": (
                served.second_network.startswith("timm/") or not served.second_network
            ),
        }
        if unmet := [need for need, met in needs.items() if not met]:
            raise ValueError(f"served.enabled needs {'; and '.join(unmet)}")
        return self


def parse_settings(values: Any) -> Settings:
    """Return nested values as `Settings`. An InputError names each bad value by its dotted key."""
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
    if problem["type"] == "model_type" and key:
        return f"{'.'.join(key)}: write it as {{KEY: VALUE}} or {{}}, not as {problem['input']!r}."
    if cause is not None:
        return f"{'.'.join(key)}: {cause}." if key else f"{cause}."
    return f"{'.'.join(key)}: {problem['msg']}, but it is {problem['input']!r}."
