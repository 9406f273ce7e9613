"""The workflow's files that come with the package."""

import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
STAGE_COMMAND = re.compile(r"python -m stages\.(\w+)")


def root() -> Path:
    """The folder that holds dvc.yaml and stages/: inside the package in a wheel, beside it in a checkout."""
    inside = PACKAGE / "_workflow"
    return inside if inside.is_dir() else PACKAGE.parent


def read(name: str) -> str:
    """The text of a file below `root`."""
    return (root() / name).read_text("utf-8")


def scripts() -> list[str]:
    """The modules in stages/ that dvc.yaml runs."""
    return list(dict.fromkeys(STAGE_COMMAND.findall(read("dvc.yaml"))))
