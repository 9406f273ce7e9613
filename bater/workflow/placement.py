"""Giving the user's files a path within the project, by a link if need be, and the notices about them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from bater.core.errors import InputError
from bater.data.readers.named import BUILT_IN, DOWNLOADS
from bater.settings import Settings
from bater.workflow import graph, ignores
from bater.workflow.edits import Edits, numbered

_LINK_NAME = "images"


@dataclass(frozen=True)
class Placement:
    """Where a project finds some of the user's files: at `path`, which a parameter names.

    If the files lie outside the project, `path` is a link to `target`. Git ignores `path` unless it is
    `tracked`, which suits a small file that lies in the project itself.
    """

    path: str
    target: Path | None = None
    tracked: bool = False

    def make(self, project: Path, edits: Edits) -> None:
        """Create the link if there is a target, and add the path to .gitignore unless it is tracked."""
        if not self.tracked:
            edits.add_lines(project / ignores.FILE, [ignores.line_for(self.path)])
        link = project / self.path
        if self.target is not None and not link.is_symlink():
            edits.claim(link)
            link.symlink_to(self.target, self.target.is_dir())


def place(
    data: Path, project: Path, flag: str = "--data", link_name: str = _LINK_NAME, tracked: bool = False
) -> Placement:
    """Choose a path within the project for the files at `data`, which `flag` named. Nothing is written."""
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
    """Raise an InputError if the user's files would contain the project, or overlap its outputs."""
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


def notices(settings: Settings, placements: Sequence[Placement], preset: str | None) -> list[str]:
    """Return lines that tell the user about the links, and about what the run must download or be given."""
    data, model = settings.data, settings.model
    lines = [
        f"{each.path} is a link to {each.target}. Git ignores it, so a clone needs its own."
        for each in placements
        if each.target is not None
    ]
    if not data.path and data.name in DOWNLOADS:
        lines.append(f"The first run downloads {data.name}, unless you name your copy with --data.")
    if needs_data(settings):
        lines.append(f"This preset needs your copy of {data.name}: bater preset {preset} --data PATH")
    published = model.name.startswith(("timm/", "torchvision/")) and model.pretrained and not model.weights
    if published and not (settings.served.enabled and preset is None):  # `init --model` has just said so
        from bater.models.catalogue import published_licence  # late, since it imports PyTorch

        lines.append(
            f"The run downloads the trained weights of {model.name}, and the detector holds a copy. "
            f"Their licence: {published_licence(model.name)}."
        )
    if settings.adaptive.outside and find_spec("torchattacks") is None:
        lines.append("The run needs AutoAttack: pip install --no-deps torchattacks==3.5.1")
    return lines


def needs_data(settings: Settings) -> bool:
    """Return whether the run lacks images: no path is set, and the data set cannot be downloaded."""
    return not settings.data.path and settings.data.name not in (BUILT_IN, *DOWNLOADS)
