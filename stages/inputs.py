"""The user's own files, which params.yaml names.

dvc.yaml cannot depend on a path that may be empty. It depends on fixed links to them instead, and where
a parameter is empty the link is a constant file.
"""

import os
from pathlib import Path

from bater.core.errors import InputError
from bater.project import links
from bater.project.fingerprints import Fingerprints
from bater.settings import Settings


def locate(value: str) -> Path | None:
    """The path that a parameter names, or None if it is empty."""
    if not value.strip():
        return None
    path = Path(value).expanduser()
    # `dvc exp run --temp` works in a copy of the project, which lacks the files that git does not track.
    in_original = Path(os.environ.get("DVC_ROOT", "")) / path
    return in_original if not path.exists() and in_original.exists() else path


def fingerprints(settings: Settings) -> Fingerprints:
    """The stages' fingerprints, which take in the user's network file if model.name names one."""
    return Fingerprints(settings, locate(settings.model.name.rpartition(":")[0]))


def link_images(value: str) -> Path | None:
    path = locate(value)
    if path is not None and links.FOLDER.resolve().is_relative_to(path.resolve()):
        raise InputError(
            f"data.path is {value}, which would hold the workflow's own outputs. "
            "Keep the images in a folder of their own, such as images/."
        )
    return links.link("images", path)


def unwatched_folders(root: Path) -> list[Path]:
    """The links to folders below the root, which bater follows and DVC does not."""
    below = (Path(parent, name) for parent, folders, _ in os.walk(root) for name in folders)
    return sorted(folder for folder in below if folder.is_symlink())
