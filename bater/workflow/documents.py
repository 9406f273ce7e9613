"""Reading, editing and writing YAML as DVC reads it (version 1.2), without losing its comments."""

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
    """Parse YAML into a document that keeps its comments and its layout."""
    return _round_trip().load(text)


def read_plain(text: str) -> Any:
    """Parse YAML into built-in types, which strict validation needs."""
    return YAML(typ="safe").load(text)


def render(document: Any) -> str:
    """Return a document as YAML text."""
    text = io.StringIO()
    _round_trip().dump(document, text)
    return "".join(f"{line.rstrip(' ')}\n" for line in text.getvalue().split("\n")[:-1])


def as_document(values: Any) -> Any:
    """Return a copy of nested values in which each list is marked to be written on one line."""
    if isinstance(values, Mapping):
        return {key: as_document(value) for key, value in values.items()}
    return _on_one_line(values) if isinstance(values, list) else values


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested values as one mapping with dotted keys, such as `attack.pgd.steps`."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def overlay(document: Any, values: Mapping[str, Any]) -> Any:
    """Write nested `values` into `document`, keeping its other keys and its comments, and return it."""
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), Mapping):
            overlay(document[key], value)
        elif key not in document or not same(document[key], value):
            document[key] = _on_one_line(value) if type(value) is list else value
            _close_up_comment(document, key)
    return document


def same(first: Any, second: Any) -> bool:
    """Return whether two values are equal. Like validation, it tells true from 1 and 4.0 from 4."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    kinds = (bool, float)
    return first == second and all(isinstance(first, kind) == isinstance(second, kind) for kind in kinds)


def _close_up_comment(document: Any, key: str) -> None:
    """Move a key's comment to just after its new value, since ruamel would keep the comment's column."""
    comment = document.ca.items.get(key, [None] * 3)[2] if isinstance(document, CommentedMap) else None
    if comment is not None and comment.value.startswith("#"):
        comment.value, comment.start_mark.column = f" {comment.value}", 0


def _on_one_line(items: list[Any]) -> Any:
    sequence = _round_trip().seq(items)
    sequence.fa.set_flow_style()
    return sequence
