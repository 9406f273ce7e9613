"""Reading and writing a project's params.yaml, and listing the differences between two sets of values."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from bater.workflow import packaged
from bater.workflow.documents import as_document, flatten, overlay, read, read_plain, render, same

FILE = "params.yaml"


def read_values(path: Path) -> dict[str, Any] | None:
    """Return the values in a YAML file, or None if the file is missing, invalid or not a mapping."""
    try:
        values = read_plain(path.read_text("utf-8"))
    except (FileNotFoundError, YAMLError, ValueError):
        return None
    return values if isinstance(values, dict) else None


def text_for(values: Mapping[str, Any], current: str | None = None) -> str:
    """Return YAML that holds exactly `values`, with the comments of `current`, or else the packaged ones."""
    text, packaged_file = render(as_document(values)), packaged.root() / FILE
    commented = packaged_file.read_text("utf-8") if read_values(packaged_file) else None
    for template in filter(None, [commented, current]):
        document = read(template)
        _match_keys(document, read(text))
        edited = render(overlay(document, values))
        # Keys that share a YAML anchor cannot be set one by one.
        if not changes(read_plain(edited), values):
            text = edited
    return text


def _match_keys(document: Any, model: Any) -> None:
    """Add and delete keys in `document`, at every depth, until it has the same keys as `model`."""
    for key in [key for key in document if key not in model]:
        del document[key]
    for place, (key, value) in enumerate(model.items()):
        if key not in document:
            document.insert(min(place, len(document)), key, value)
            if key in getattr(getattr(model, "ca", None), "items", {}):
                document.ca.items[key] = model.ca.items[key]
        elif isinstance(value, Mapping) and isinstance(document[key], Mapping):
            _match_keys(document[key], value)
            if not value:  # ruamel writes invalid YAML for an emptied mapping whose key has a comment
                document[key] = {}
                document.ca.items.pop(key, None)


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Return a line "KEY: OLD -> NEW" for each value that differs. Only the new value is shortened."""
    before, after = flatten(old), flatten(new)
    return [
        f"  {key}: {_shown(before, key)} -> {textwrap.shorten(_shown(after, key), 90, placeholder=' ...')}"
        for key in {**after, **before}
        if key not in before or key not in after or not same(before[key], after[key])
    ]


def _shown(values: Mapping[str, Any], key: str) -> str:
    if key not in values:
        return "(not set)"
    value = values[key]
    return (value or "''") if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
