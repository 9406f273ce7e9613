"""YAML as DVC reads it (version 1.2), with its comments kept."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, CommentedMap


def _round_trip() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 110
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def read(text: str) -> Any:
    return _round_trip().load(text)


def read_plain(text: str) -> Any:
    """The values as built-in types, which strict validation needs."""
    return YAML(typ="safe").load(text)


def render(document: Any) -> str:
    text = io.StringIO()
    _round_trip().dump(document, text)
    return "".join(f"{line.rstrip(' ')}\n" for line in text.getvalue().split("\n")[:-1])


def as_document(values: Any) -> Any:
    """Nested values, with each list marked to be written on one line."""
    if isinstance(values, Mapping):
        return {key: as_document(value) for key, value in values.items()}
    return _on_one_line(values) if isinstance(values, list) else values


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def overlay(document: Any, values: Mapping[str, Any]) -> Any:
    """Set nested values in place."""
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), Mapping):
            overlay(document[key], value)
        elif key not in document or not same(document[key], value):
            document[key] = _on_one_line(value) if type(value) is list else value
            _close_up_comment(document, key)
    return document


def same(first: Any, second: Any) -> bool:
    """Whether two values are equal. Unlike `==`, it tells true from 1 and 4.0 from 4, as validation does."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    kinds = (bool, float)
    return first == second and all(isinstance(first, kind) == isinstance(second, kind) for kind in kinds)


def _close_up_comment(document: Any, key: str) -> None:
    """Put a key's comment right after its value. ruamel would keep it in its old column."""
    comment = document.ca.items.get(key, [None] * 3)[2] if isinstance(document, CommentedMap) else None
    if comment is not None and comment.value.startswith("#"):
        comment.value, comment.start_mark.column = f" {comment.value}", 0


def _on_one_line(items: list[Any]) -> Any:
    sequence = _round_trip().seq(items)
    sequence.fa.set_flow_style()
    return sequence
