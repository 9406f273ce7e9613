"""Links to the user's own files, which params.yaml names.

dvc.yaml cannot depend on a path that may be empty. It depends on fixed links to them instead, and where
a parameter is empty the link is a constant file.
"""

import shlex
from pathlib import Path

from bater.core.errors import InputError
from bater.settings import Settings
from bater.workflow import links
from stages.inputs import locate


def link_inputs(settings: Settings) -> None:
    """Point each link at the file that its parameter names now."""
    images, weights = (
        _existing("data.path", settings.data.path),
        _existing("model.weights", settings.model.weights),
    )
    if images is not None and links.FOLDER.resolve().is_relative_to(images.resolve()):
        raise InputError(
            f"data.path is {settings.data.path}, which would hold the workflow's own outputs. "
            "Keep the images in a folder of their own, such as images/."
        )
    outliers = locate(settings.defences.outliers)  # or the name of a set to download
    for name, path in {
        "images": images,
        "outliers": outliers if outliers and outliers.exists() else None,
    }.items():
        links.link(name, path)
        links.hash_linked_folders(f"{name}_linked_folders", path)
    links.link("weights", weights)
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
