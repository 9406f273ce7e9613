"""The packaged presets. One is complete, and the others are overlays on it."""

from pathlib import Path
from typing import Any

from bater.core.errors import InputError, did_you_mean
from bater.project import packaged
from bater.project.documents import overlay, read_plain

BASE = "mnist-5k"
_BASE_PURPOSE = "The default: 5,000 MNIST digits that need no download."


def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((packaged.root() / "presets").glob("*.yaml"))}


def text(name: str) -> str:
    files = _files()
    if name not in files:
        raise InputError(
            f"There is no preset {name!r}.{did_you_mean(name, files)} The presets are {', '.join(files)}."
        )
    return files[name].read_text("utf-8")


def values(name: str) -> dict[str, Any]:
    return overlay(read_plain(text(BASE)), read_plain(text(name)) or {})


def purposes() -> dict[str, str]:
    # The base's own first comment heads every params.yaml, so it cannot describe the preset.
    others = {name: _first_comment(text(name)) for name in sorted(_files()) if name != BASE}
    return {BASE: _BASE_PURPOSE, **others}


def _first_comment(content: str) -> str:
    return next((line.lstrip("# ") for line in content.splitlines() if line.startswith("#")), "")
