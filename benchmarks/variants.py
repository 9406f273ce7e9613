"""The project's settings with some values changed."""

from collections.abc import Mapping
from typing import Any

from dvc.utils.flatten import flatten, unflatten
from dvc.utils.serialize import load_yaml

from bater.settings import Settings, parse_settings


def changed_settings(changes: Mapping[str, Any]) -> Settings:
    """The settings of params.yaml with some values replaced, given by dotted keys."""
    return parse_settings(unflatten({**flatten(load_yaml("params.yaml")), **changes}))
