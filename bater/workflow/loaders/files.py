"""Finding the user's files that params.yaml names, and linking to them.

dvc.yaml cannot depend on a path that may be empty. It depends on links at fixed paths instead, and where
a parameter is empty the link is a constant file.
"""

import os
import shlex
from pathlib import Path

from bater.core.errors import InputError
from bater.settings import Settings
from bater.workflow import links


def locate(value: str) -> Path | None:
    """Return the path that a parameter's value names, or None if the value is empty."""
    if not value.strip():
        return None
    path = Path(value).expanduser()
    # `dvc exp run --temp` works in a copy of the project, which lacks the files that git does not track.
    in_original = Path(os.environ.get("DVC_ROOT", "")) / path
    return in_original if not path.exists() and in_original.exists() else path


def link_inputs(settings: Settings) -> None:
    """Point each link in data/links at the file that its parameter names now."""
    images = _existing("data.path", settings.data.path)
    weights = _existing("model.weights", settings.model.weights)
    if images is not None and links.FOLDER.resolve().is_relative_to(images.resolve()):
        raise InputError(
            f"data.path is {settings.data.path}, which would hold the workflow's own outputs. "
            "Keep the images in a folder of their own, such as images/."
        )
    outliers = locate(settings.defences.outliers)  # or the name of a set to download
    outliers = outliers if outliers and outliers.exists() else None
    for name, path in {"images": images, "outliers": outliers}.items():
        links.link(name, path)
        links.hash_linked_folders(f"{name}_linked_folders", path)
    links.link("weights", weights)
    links.link("witness_weights", _existing("witness.weights", settings.witness.weights))
    served = settings.served
    links.link("served_weights", weights if served.enabled else None)
    for name, value in {"labels": served.labels, "class_names": served.class_names}.items():
        links.link(f"served_{name}", _existing(f"served.{name}", value) if served.enabled else None)
    # DVC fails on a missing folder, and on a link to nowhere. An empty list has `check` find the files again.
    if not links.FACTORY_FILES.exists() or not all(map(Path.exists, links.FACTORY_FILES.iterdir())):
        links.link_factory_files([])


def _existing(key: str, value: str) -> Path | None:
    path = locate(value)
    if path is not None and not path.exists():
        for each in (path, *path.parents):
            links.require_target(each)
        raise InputError(
            f"{key} is {value}, which does not exist. Correct it in params.yaml, or link your files there: "
            f"ln -s YOUR_PATH {shlex.quote(value)}"
        )
    return path
