"""Staging folders: each writer prepares its output in a private, hidden folder beside the destination.

One holds a `lock`, the `new` file or folder, and, between the two renames that replace a folder,
the old one under `previous`.
"""

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from bater.core.errors import InputError

NEW, PREVIOUS, _LOCK = "new", "previous", "lock"
# What a rename onto a folder that is in use raises.
OCCUPIED = (errno.ENOTEMPTY, errno.EEXIST)
_TOKEN_BYTES = 4
_LONGEST_STEM = 56  # characters of up to 4 bytes, in a name of at most 255


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """Yield a new staging folder for `path`, and remove it after. Those of killed writers go first."""
    put_back(path)
    _clear_abandoned(path)
    folder = path.with_name(f"{_prefix(path)}{secrets.token_hex(_TOKEN_BYTES)}.partial")
    folder.mkdir(0o700)
    try:
        # The system releases the lock of a killed process, which tells its folder from one in use.
        with FileLock(folder / _LOCK):
            (folder / PREVIOUS).mkdir()
            (folder / ".gitignore").write_text("*\n")  # for what a killed writer leaves
            yield folder
    finally:
        put_back(path)
        shutil.rmtree(folder, ignore_errors=True)


def put_back(path: Path) -> bool:
    """If `path` is missing because a writer has set it aside, restore it. Returns whether it exists now.

    A writer that is still running finds the place taken, and sets it aside again.
    """
    if path.exists():
        return True
    for old in _set_aside(path):
        try:
            old.rename(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, *OCCUPIED):  # or else another process was faster
                raise InputError(
                    f"{path} is missing, because a write was interrupted. What it held is in {old}, "
                    f"and cannot be moved back: {error.strerror}."
                ) from None
    return path.exists()


def is_staged(file: Path, path: Path) -> bool:
    """Whether the file is a staging folder of `path`, or lies in one."""
    return any(each.parent == path.parent and each.match(_pattern(path)) for each in (file, *file.parents))


def _set_aside(path: Path) -> list[Path]:
    # Once `new` has moved into place, the old folder is being deleted. Another user's is closed to us.
    return [
        folder / PREVIOUS / path.name
        for folder in _staging_folders(path)
        if os.path.lexists(folder / NEW) and os.path.lexists(folder / PREVIOUS / path.name)
    ]


def _clear_abandoned(path: Path) -> None:
    for folder in _staging_folders(path):
        with suppress(OSError):  # it is in use, or gone, or another user's
            # One that holds nothing else may belong to a writer that is about to lock it.
            if any(entry.name != _LOCK for entry in folder.iterdir()):
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)


def _staging_folders(path: Path) -> list[Path]:
    return list(path.parent.glob(_pattern(path)))


def _pattern(path: Path) -> str:
    return f"{glob.escape(_prefix(path))}{'[0-9a-f]' * 2 * _TOKEN_BYTES}.partial"


def _prefix(path: Path) -> str:
    return f".{path.name[:_LONGEST_STEM]}."
