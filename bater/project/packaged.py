"""The workflow that comes with the package."""

from pathlib import Path
from typing import Any

from bater.project.documents import read_plain

PACKAGE = Path(__file__).resolve().parents[1]


def root() -> Path:
    """A wheel carries the workflow inside the package. In a checkout it lies beside it."""
    inside = PACKAGE / "_workflow"
    return inside if inside.is_dir() else PACKAGE.parent


def pipeline() -> dict[str, Any]:
    return read_plain((root() / "dvc.yaml").read_text("utf-8"))


def is_code(path: str) -> bool:
    return path.startswith(("stages/", "bater/"))


def folder_above(code_path: str) -> Path:
    """The folder that a code path in dvc.yaml is relative to."""
    return PACKAGE.parent if code_path.startswith("bater/") else root()


def ignored_names() -> list[str]:
    lines = (root() / ".dvcignore").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
