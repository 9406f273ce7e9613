"""Giving the user's files a path within the project, so that no tracked file names a path of the machine."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bater.core.errors import InputError
from bater.project import graph, ignores
from bater.project.edits import Edits, numbered

_LINK_NAME = "images"


@dataclass(frozen=True)
class Placement:
    """`path` is a parameter's value. It is a link to `target`, if the files lie outside the project.

    Git ignores it, unless it is `tracked`: a small file that lies in the project itself.
    """

    path: str
    target: Path | None = None
    tracked: bool = False

    def make(self, project: Path, edits: Edits) -> None:
        if not self.tracked:
            edits.add_lines(project / ignores.FILE, [ignores.line_for(self.path)])
        link = project / self.path
        if self.target is not None and not link.is_symlink():
            edits.claim(link)
            link.symlink_to(self.target, self.target.is_dir())


def place(
    data: Path, project: Path, flag: str = "--data", link_name: str = _LINK_NAME, tracked: bool = False
) -> Placement:
    """The path within the project for what `flag` names, at `data`. Nothing is written yet."""
    if not data.exists():
        raise InputError(f"{flag} is {data}, which does not exist.")
    target, home = data.resolve(), project.resolve()
    _require_apart(flag, data, target, home)
    # A link that the user made in the project counts as inside it.
    for above in reversed(data.absolute().parents):
        inner = data.absolute().relative_to(above)
        if above.resolve() == home and ".." not in inner.parts:
            return Placement(inner.as_posix(), tracked=tracked)
    if target.is_relative_to(home):
        return Placement(target.relative_to(home).as_posix(), tracked=tracked)
    # A link in use is never turned, since earlier commits and experiments name it.
    names = numbered(home, link_name, "" if target.is_dir() else data.suffix)
    link = next(path for path in names if not os.path.lexists(path) or path.resolve() == target)
    return Placement(link.name, target)


def _require_apart(flag: str, data: Path, target: Path, home: Path) -> None:
    if home.is_relative_to(target):
        raise InputError(
            f"{flag} is {data}, which would hold the project itself. Make the project beside the images, "
            f"or move them to a folder within it, such as {_LINK_NAME}/."
        )
    for path in graph.workflow_paths():
        # Its last part is not followed: after a run, one of these is a link to the images.
        output = (home / path).parent.resolve() / PurePosixPath(path).name
        if output.is_relative_to(target) or any(p.is_relative_to(output) for p in (target, data.absolute())):
            raise InputError(
                f"{flag} is {data}, but {PurePosixPath(path).parts[0]}/ is where the workflow writes {path}. "
                f"Move the files to a folder of their own, such as {home / _LINK_NAME}."
            )
