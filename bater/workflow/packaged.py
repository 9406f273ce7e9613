"""Locating the files of the workflow that come with the package: dvc.yaml, the stages and the presets."""

import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
STAGE_COMMAND = re.compile(r"python -m stages\.(\w+)")


def root() -> Path:
    """Return the folder of dvc.yaml and stages/: inside the package in a wheel, beside it in a checkout."""
    inside = PACKAGE / "_workflow"
    return inside if inside.is_dir() else PACKAGE.parent


def read(name: str) -> str:
    """Return the text of a packaged file, such as dvc.yaml."""
    return (root() / name).read_text("utf-8")


def scripts() -> list[str]:
    """Return the names of the modules in stages/ that dvc.yaml runs."""
    return list(dict.fromkeys(STAGE_COMMAND.findall(read("dvc.yaml"))))
