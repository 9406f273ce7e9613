"""The packaged presets, each of which is a YAML file of the values that differ from the defaults."""

from pathlib import Path
from typing import Any

from bater.core.errors import InputError, did_you_mean
from bater.settings import Settings
from bater.workflow import packaged
from bater.workflow.documents import overlay, read_plain

BASE = "mnist-5k"


def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((packaged.root() / "presets").glob("*.yaml"))}


def text(name: str) -> str:
    """Return the text of a preset's file. An unknown name raises an InputError."""
    files = _files()
    if name not in files:
        raise InputError(
            f"There is no preset {name!r}.{did_you_mean(name, files)} The presets are {', '.join(files)}."
        )
    return files[name].read_text("utf-8")


def values(name: str) -> dict[str, Any]:
    """Return the value of every parameter under this preset."""
    # Not from the packaged params.yaml, which in a checkout holds the user's latest experiment.
    return overlay(Settings().model_dump(), read_plain(text(name)) or {})


def purposes() -> dict[str, str]:
    """Return each preset's description, which is its file's first comment. The default comes first."""
    return {name: _first_comment(text(name)) for name in [BASE, *_files()]}


def _first_comment(content: str) -> str:
    return next((line.lstrip("# ") for line in content.splitlines() if line.startswith("#")), "")
