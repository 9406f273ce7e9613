"""Links at fixed paths, through which dvc.yaml depends on files whose own paths vary."""

import os
from pathlib import Path
from uuid import uuid4

from bater.project import packaged

FOLDER = Path("data/links")


def link(name: str, target: Path | None, folder: Path = FOLDER, moved_to: Path | None = None) -> Path | None:
    """Point `folder / name` at the target, and return the target. With none, it is a constant file.

    `moved_to` is where `folder` will lie once it is complete.
    """
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Made aside and then moved, since torchrun's processes all do this at once.
    new = path.with_name(f".{path.name}.{uuid4().hex}")
    if target is None:
        new.write_text("not set\n")  # DVC warns of an empty file
    elif target.absolute().is_relative_to(Path.cwd()):  # so that the project can be moved or copied
        project = os.path.relpath(Path.cwd(), ((moved_to or folder) / name).parent.resolve())
        new.symlink_to(project / target.absolute().relative_to(Path.cwd()), target.is_dir())
    else:
        new.symlink_to(target.resolve(), target.is_dir())
    new.replace(path)
    return target


def link_installation() -> None:
    """Point a project's links to its code at the bater that is running."""
    for name, target in installed_code().items():
        link(name, target)


def installed_code() -> dict[str, Path]:
    """The installed code, by the name of a project's link to each part."""
    return {
        "bater": packaged.PACKAGE,
        "stages": packaged.root() / "stages",
        "pipeline": packaged.root() / "dvc.yaml",
    }
