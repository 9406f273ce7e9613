"""What a key meant when it was left out of a params.yaml of the first releases."""

from collections.abc import Mapping
from typing import Any

from bater.project.documents import flatten, overlay

_EPS = 0.3


def with_first_defaults(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the values with the old value written in for each missing key whose default has changed."""
    if flatten(values).get("train.channel.eps") == "auto":  # a checkout's present file
        return values
    defaults = {
        "train": {"deviations": "gradient", "channel": {"eps": _EPS}},
        "detector": {"name": "bater", "rules": "one", "corruptions": []},
    }
    return overlay(defaults, _with_budgets(values))


def _with_budgets(value: Any) -> Any:
    """Return nested values with a budget in each threat model that attacks."""
    if isinstance(value, list):
        return [_with_budgets(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    filled = {key: _with_budgets(each) for key, each in value.items()}
    if filled.get("kind") in ("one_step", "noisy_step", "many_step", "generator"):
        filled.setdefault("eps", _EPS)
    return filled
