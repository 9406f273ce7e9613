"""The user's own files, which params.yaml names.

dvc.yaml cannot depend on a path that may be empty. It depends on fixed links to them instead, and where
a parameter is empty the link is a constant file.
"""

import os
from pathlib import Path
from uuid import uuid4

from bater.core.errors import InputError
from stages import paths


def locate(value: str) -> Path | None:
    if not value.strip():
        return None
    path = Path(value).expanduser()
    # `dvc exp run --temp` works in a copy of the project, which lacks the files that git does not track.
    in_original = Path(os.environ.get("DVC_ROOT", "")) / path
    return in_original if not path.exists() and in_original.exists() else path


def link(name: str, target: Path | None) -> Path | None:
    # Made aside and then moved, since torchrun's processes all do this at once.
    path = paths.LINKS / f".{name}.{uuid4().hex}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if target is None:
        path.write_text("not set\n")  # DVC warns of an empty file
    elif target.absolute().is_relative_to(Path.cwd()):  # so that the project can be moved or copied
        path.symlink_to(Path("../..", target.absolute().relative_to(Path.cwd())), target.is_dir())
    else:
        path.symlink_to(target.resolve(), target.is_dir())
    path.replace(paths.LINKS / name)
    return target


def link_images(value: str) -> Path | None:
    path = locate(value)
    if path is not None and paths.LINKS.resolve().is_relative_to(path.resolve()):
        raise InputError(
            f"data.path is {value}, which would hold the workflow's own outputs. "
            "Keep the images in a folder of their own, such as images/."
        )
    return link("images", path)


def unwatched_folders(root: Path) -> list[Path]:
    """Links to folders below the root. We follow them, and DVC does not."""
    below = (Path(parent, name) for parent, folders, _ in os.walk(root) for name in folders)
    return sorted(folder for folder in below if folder.is_symlink())
