"""The symbolic links in data/links, through which dvc.yaml depends on files whose own paths vary."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from bater.core.errors import InputError
from bater.core.storage import replacing, write_text

FOLDER = Path("data/links")
FACTORY_FILES = FOLDER / "factory_files"


def dvc_hash(path: Path, project: Path, remember: bool = False) -> str:
    """Return DVC's hash of a file or a folder. With `remember`, a later call reads only changed files."""
    # Late, since a detector that lies in no project does not need them.
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnoreFilter
    from dvc_data.hashfile.build import build
    from dvc_data.hashfile.db import HashFileDB
    from dvc_data.hashfile.state import State, StateNoop

    scratch = str(project.absolute() / ".dvc/tmp/bater")
    ignore = DvcIgnoreFilter(localfs, str(project.absolute()))
    with closing(State(tmp_dir=scratch) if remember else StateNoop()) as state:
        store = HashFileDB(localfs, scratch, state=state)
        return build(store, str(path.absolute()), localfs, "md5", dry_run=True, ignore=ignore)[2].oid


def link(name: str, target: Path | None, folder: Path = FOLDER, moved_to: Path | None = None) -> None:
    """Make `folder / name` a symbolic link to the target, or a constant file if there is no target.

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
        new.symlink_to(target.absolute(), target.is_dir())
    new.replace(path)


def link_factory_files(files: Sequence[Path]) -> None:
    """Link to the data files that the user's factory reads. The links are numbered, since names may clash."""
    with replacing(FACTORY_FILES) as folder:
        link("not-empty", None, folder)  # DVC warns of an empty folder
        for number, file in enumerate(files):
            link(f"{number}-{file.name}", file, folder, FACTORY_FILES)


def hash_linked_folders(name: str, root: Path | None) -> None:
    """Write a hash of each linked folder below `root`, since bater follows such links and DVC does not."""
    lines = [
        f"{dvc_hash(folder, Path(), remember=True)}  {os.path.relpath(folder, root)!a}\n"
        for folder in (_linked_folders(root) if root else ())
    ]
    write_text(FOLDER / name, "".join(lines) or "none\n")


def _linked_folders(root: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # links can form a cycle
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in files:
            require_target(Path(parent, name))
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders))


def require_target(path: Path) -> None:
    """Raise an InputError if `path` is a broken link, on which DVC would fail without naming a remedy."""
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link to {path.readlink()}, which does not exist. Mount or restore that, or point "
            f"the link at the new place: ln -sfn NEW_PATH {shlex.quote(str(path))}"
        )
