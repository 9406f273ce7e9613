"""Changing a project's files so that, after an error, every change is undone."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from bater.core.storage import copy_permissions, replacing


class Edits:
    """Writes files, and records how to undo each change. `editing` makes one."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo

    def claim(self, path: Path) -> None:
        """Create the folders above `path`. After a failure, `path` and those folders are removed if new."""
        missing = [each for each in (path, *path.parents) if not os.path.lexists(each)]
        if missing:
            self._undo.callback(_remove, missing[-1])
            path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, path: Path, content: str | bytes) -> None:
        """Write a file, and have a failure restore its previous content."""
        previous = path.read_bytes() if path.exists() else None
        self.claim(path)
        _write(path, content.encode() if isinstance(content, str) else content)
        if previous is not None:
            self._undo.callback(_write, path, previous)

    def add_lines(self, path: Path, lines: Iterable[str]) -> None:
        """Append to a file those of the lines that it does not yet hold."""
        content = path.read_bytes() if path.exists() else b""
        new = [line for line in map(os.fsencode, lines) if line not in content.splitlines()]
        if new:
            gap = b"\n" if content and not content.endswith(b"\n") else b""
            self.write(path, content + gap + b"\n".join(new) + b"\n")

    def back_up(self, path: Path) -> Path:
        """Copy a file to an unused name that ends in .bak, and return the copy's path."""
        copy = next(each for each in numbered(path.parent, path.name, ".bak") if not os.path.lexists(each))
        self.claim(copy)
        with replacing(copy) as partial:
            shutil.copyfile(path, partial)
            copy_permissions(path, partial)
        return copy


@contextmanager
def editing() -> Iterator[Edits]:
    """Yield an `Edits` whose changes are all undone if the block raises an exception."""
    with ExitStack() as undo:
        yield Edits(undo)
        undo.pop_all()


def numbered(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
    """Yield the paths STEM, STEM-2, STEM-3 and so on in `folder`, each with the suffix."""
    yield folder / f"{stem}{suffix}"
    yield from (folder / f"{stem}-{number}{suffix}" for number in count(2))


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
