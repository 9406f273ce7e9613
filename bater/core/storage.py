"""Files that appear whole or not at all, and that state their format."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bater.core.errors import InputError

FORMAT_VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or a folder at. It takes the place of `path` once complete."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, previous = (path.with_name(f".{path.name}.{state}") for state in ("partial", "previous"))
    _remove(partial)
    try:
        yield partial
        _move_into_place(partial, path, previous)
    finally:
        _remove(partial)


def _move_into_place(partial: Path, path: Path, previous: Path) -> None:
    _remove(previous)
    try:
        # A rename cannot overwrite a folder, so the old one steps aside first.
        if partial.is_dir() and path.exists():
            path.rename(previous)
        partial.replace(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
    _remove(previous)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
    """The content with this bater's `format_version` added."""
    return {"format_version": FORMAT_VERSION, **content}


def parse_versioned(text: str | bytes, path: Path) -> dict[str, Any]:
    """Parse the JSON of `versioned` content, and check and drop its version. `path` is for messages."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} was not written by bater: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format {version}, and this bater reads up to {FORMAT_VERSION}. "
            "Upgrade bater."
        )
    return content
