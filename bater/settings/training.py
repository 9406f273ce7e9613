"""Settings of training, and of the threat model that it may train against."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from bater.settings.base import Count, CountOrZero, NonNegative, Norm, Positive, Real, Section

Kind = Literal["identity", "gaussian", "one_step", "noisy_step", "many_step", "generator", "mixture"]

_ATTACK_KEYS = ("norm", "eps", "steps")
_UNUSED_KEYS = {"identity": _ATTACK_KEYS, "gaussian": _ATTACK_KEYS, "mixture": (*_ATTACK_KEYS, "sees_label")}


class ThreatModelSettings(Section):
    """How training images are perturbed: not at all, by noise, by an attack, or by a mixture of those."""

    kind: Kind = "identity"
    norm: Norm = "linf"
    eps: NonNegative = 0.3
    steps: Count = 8
    noise: NonNegative = 0.0
    sees_label: bool = True
    share: Positive = 1.0
    parts: list["ThreatModelSettings"] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _auto_leaves_eps_unset(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("eps") == "auto":
            return {key: value for key, value in values.items() if key != "eps"}
        return values

    @field_serializer("eps")
    def _unset_eps_is_auto(self, eps: float) -> float | str:
        return eps if "eps" in self.model_fields_set else "auto"

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if (self.kind == "mixture") != bool(self.parts):
            raise ValueError("a mixture lists its threat models under parts, and no other kind has any")
        if self.kind == "gaussian" and not self.noise:
            raise ValueError("a gaussian threat model needs noise above 0")
        if self.kind in ("identity", "mixture") and self.noise:
            raise ValueError(f"the kind {self.kind} has no noise of its own. Use gaussian, or set noise to 0")
        # Compared by value and not by presence, since params.yaml spells out every default.
        fields = type(self).model_fields
        for key in _UNUSED_KEYS.get(self.kind, ()):
            if getattr(self, key) != (default := fields[key].default):
                advice = "Set it in each part" if self.parts else "Choose a kind that attacks"
                raise ValueError(
                    f"{key} does nothing in the kind {self.kind}. "
                    f"{advice}, or leave {key} at {'auto' if key == 'eps' else str(default).lower()}"
                )
        if self.norm == "l2" and "eps" not in self.model_fields_set:
            raise ValueError(
                "with the norm l2, set eps. It cannot follow attack.eps, which is an L-inf budget"
            )
        if self.norm == "linf" and self.eps > 1:
            raise ValueError("pixels lie in [0, 1], so with the norm linf, eps is at most 1")
        return self

    @property
    def leaves(self) -> list["ThreatModelSettings"]:
        """The parts of a mixture, at any depth, that are not mixtures. For other kinds, this one alone."""
        return [leaf for part in self.parts for leaf in part.leaves] or [self]

    @property
    def kinds(self) -> set[str]:
        """This threat model's kind, and that of each part at any depth."""
        return {self.kind}.union(*(part.kinds for part in self.parts))

    @property
    def attacks(self) -> list["ThreatModelSettings"]:
        """The leaves that attack an image, and do not just pass it on or add noise."""
        return [leaf for leaf in self.leaves if leaf.kind not in ("identity", "gaussian")]

    @property
    def uses_label(self) -> bool:
        """Whether any part perturbs an image with knowledge of its true label."""
        return any(leaf.sees_label for leaf in self.attacks)


def with_budget(value: Any, eps: float) -> Any:
    """Return settings in which each threat model that attacks and has no `eps` of its own gets `eps`."""
    if isinstance(value, list):
        return [with_budget(each, eps) for each in value]
    if isinstance(value, dict):
        return {key: with_budget(each, eps) for key, each in value.items()}
    if not isinstance(value, Section):
        return value
    unset = {"eps": eps} if isinstance(value, ThreatModelSettings) and value.attacks == [value] else {}
    given = {key: with_budget(getattr(value, key), eps) for key in value.model_fields_set}
    return value.model_copy(update=unset | given)


class TrainSettings(Section):
    epochs: CountOrZero = 30
    batch_size: Annotated[int, Field(ge=2)] = 128
    optimiser: Literal["adam", "muon"] = "adam"
    lr: Positive = 0.003
    deviations: Literal["auto", "curvature", "gradient"] = "auto"
    std_lr: NonNegative = 0.0
    kl_weight: NonNegative = 0.01
    prior_std: Positive = 0.05
    shift: CountOrZero = 2
    flip: bool = False
    mixed_precision: bool = False
    averaging: Annotated[Real, Field(ge=0, le=1)] = 0.0
    validation: CountOrZero = 0
    objective: Literal["surrogate", "channel_likelihood", "trades", "ccat"] = "surrogate"
    trades_beta: Positive = 6.0
    channel_draws: Annotated[int, Field(ge=1, le=64)] = 1
    ramp: Annotated[Real, Field(ge=0, le=1)] = 0.2
    channel: ThreatModelSettings = ThreatModelSettings()

    def by_curvature(self, starts_trained: bool) -> bool:
        """Return whether the weights' deviations are set from the loss's curvature, and not by gradient.

        With `deviations: auto`, they are for a network that starts from random weights.
        """
        if self.deviations == "auto":
            return not starts_trained and self.kl_weight > 0
        return self.deviations == "curvature"

    def problem(self) -> str:
        """Return the reason why these settings contradict each other, or "" if they do not."""
        if self.deviations == "curvature" and not self.kl_weight:
            return (
                "with kl_weight 0 the curvature leaves no deviation. Raise it, or set deviations to gradient"
            )
        if self.objective == "channel_likelihood" and self.channel.uses_label:
            return (
                "the objective channel_likelihood is no likelihood if the threat model sees the label. "
                "Set sees_label to false, in each part of a mixture, or the objective to surrogate"
            )
        if self.objective == "channel_likelihood" and self.channel_draws < 2:
            return (
                "with one draw, the objective channel_likelihood is just the surrogate. Raise channel_draws"
            )
        if self.objective == "trades" and self.channel.kinds <= {"identity", "mixture"}:
            return "the objective trades compares an image with a perturbed copy. Choose a channel.kind"
        if self.objective == "ccat" and self.channel.attacks != [self.channel]:
            return "the objective ccat needs one threat model that attacks, such as channel.kind: many_step"
        return ""

    @model_validator(mode="after")
    def _objective_suits_the_threat_model(self) -> Self:
        if problem := self.problem():
            raise ValueError(problem)
        return self
