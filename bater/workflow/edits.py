"""Changes to a project's files that are all made, or all undone."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from bater.core.storage import copy_permissions, replacing


class Edits:
    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo

    def claim(self, path: Path) -> None:
        """Make the folders above `path`. Whatever of them and of it is new goes again on failure."""
        missing = [each for each in (path, *path.parents) if not os.path.lexists(each)]
        if missing:
            self._undo.callback(_remove, missing[-1])
            path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, path: Path, content: str | bytes) -> None:
        previous = path.read_bytes() if path.exists() else None
        self.claim(path)
        _write(path, content.encode() if isinstance(content, str) else content)
        if previous is not None:
            self._undo.callback(_write, path, previous)

    def add_lines(self, path: Path, lines: Iterable[str]) -> None:
        """Append the lines that the file lacks."""
        content = path.read_bytes() if path.exists() else b""
        new = [line for line in map(os.fsencode, lines) if line not in content.splitlines()]
        if new:
            gap = b"\n" if content and not content.endswith(b"\n") else b""
            self.write(path, content + gap + b"\n".join(new) + b"\n")

    def back_up(self, path: Path) -> Path:
        copy = next(each for each in numbered(path.parent, path.name, ".bak") if not os.path.lexists(each))
        self.claim(copy)
        with replacing(copy) as partial:
            shutil.copyfile(path, partial)
            copy_permissions(path, partial)
        return copy


@contextmanager
def editing() -> Iterator[Edits]:
    with ExitStack() as undo:
        yield Edits(undo)
        undo.pop_all()


def numbered(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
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
