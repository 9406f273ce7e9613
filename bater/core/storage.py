"""Atomic writing of files and folders, their permissions, and the version of their format.

Each writer prepares its output in a private, hidden staging folder beside the destination. That holds a
`lock`, the `new` file or folder and, between the two renames that replace a folder, the `previous` one.
"""

import errno
import glob
import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from bater.core.errors import InputError

FORMAT_VERSION = 1
_NEW, _PREVIOUS, _LOCK = "new", "previous", "lock"
_TOKEN_BYTES = 4
_LONGEST_STEM = 56  # characters of up to 4 bytes, in a name of at most 255
# What a rename onto a folder that is in use raises.
_OCCUPIED = (errno.ENOTEMPTY, errno.EEXIST)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Some file systems cannot flush a folder, and a drop box cannot be opened for reading.
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)


def _make_private(path: Path) -> None:
    """Remove all permissions but the owner's from a file, or from a folder and its contents."""
    for entry in (path, *path.rglob("*")):
        if not entry.is_symlink():
            with suppress(PermissionError):  # some file systems have no modes to set
                entry.chmod(entry.stat().st_mode & stat.S_IRWXU)


def _hide_from_git(path: Path) -> None:
    """Add an absolute path to `info/exclude` of the git repository that it lies in, if there is one."""
    top = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    if top is None:
        return
    escaped = re.sub(rb"([\\*?\[ ])", rb"\\\1", os.fsencode(path.relative_to(top).as_posix()))
    line = b"/" + re.sub(rb"[\r\n]", b"?", escaped)
    # Git is not asked, since a container that mounts a work tree seldom has it.
    with suppress(OSError):  # a user who cannot write to the repository cannot add to it either
        git = top / ".git"
        if git.is_file():  # a submodule or a linked work tree
            git = top / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
        if (common := git / "commondir").exists():
            git /= os.fsdecode(common.read_bytes()).strip()
        (git / "info").mkdir(exist_ok=True)
        with (git / "info" / "exclude").open("a+b") as file:
            file.seek(0)
            if line not in (lines := file.read().split(b"\n")):
                file.write((b"\n" if lines[-1] else b"") + line + b"\n")


def copy_permissions(old: Path, new: Path) -> None:
    """Copy the mode, the access list, the group and, where allowed, the owner from `old` to `new`.

    In a folder, each entry also takes those of the old entry with its name.
    """
    status = old.stat()
    if new.is_symlink() or stat.S_ISDIR(status.st_mode) != new.is_dir():
        return
    if new.is_dir():
        for entry in old.iterdir():
            if (new / entry.name).exists() and not entry.is_symlink():
                copy_permissions(entry, new / entry.name)
    if (new.stat().st_uid, new.stat().st_gid) != (status.st_uid, status.st_gid):
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # only root may
    with suppress(PermissionError):  # some file systems have no modes to set
        shutil.copystat(old, new)
        if new.stat().st_gid != status.st_gid:  # the rights of one group must not pass to another
            new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
    os.utime(new)  # copystat also copied the times, by which DVC and make tell that a file changed


@contextmanager
def _staging_folder(path: Path) -> Iterator[Path]:
    """Yield a new staging folder for `path`, and remove it afterwards, as well as those of killed writers."""
    put_back(path)
    _clear_abandoned(path)
    folder = path.with_name(f"{_prefix(path)}{secrets.token_hex(_TOKEN_BYTES)}.partial")
    folder.mkdir(0o700)
    try:
        # The system releases the lock of a killed process, which tells its folder from one in use.
        with FileLock(folder / _LOCK):
            (folder / _PREVIOUS).mkdir()
            (folder / ".gitignore").write_text("*\n")  # for what a killed writer leaves
            yield folder
    finally:
        put_back(path)
        shutil.rmtree(folder, ignore_errors=True)


def put_back(path: Path) -> bool:
    """Restore `path` if a writer has moved it aside and not yet replaced it. Return whether it now exists.

    A writer that is still running finds the place taken, and sets it aside again.
    """
    if path.exists():
        return True
    for old in _set_aside(path):
        try:
            old.rename(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, *_OCCUPIED):  # or else another process was faster
                raise InputError(
                    f"{path} is missing, because a write was interrupted. What it held is in {old}, "
                    f"and cannot be moved back: {error.strerror}."
                ) from None
    return path.exists()


def _is_staged(file: Path, path: Path) -> bool:
    """Return whether the file is a staging folder of `path`, or lies in one."""
    return any(each.parent == path.parent and each.match(_pattern(path)) for each in (file, *file.parents))


def _set_aside(path: Path) -> list[Path]:
    """Return the old versions of `path` that writers have moved into their staging folders."""
    # Once `new` has moved into place, the old folder is being deleted. Another user's is closed to us.
    return [
        folder / _PREVIOUS / path.name
        for folder in _staging_folders(path)
        if os.path.lexists(folder / _NEW) and os.path.lexists(folder / _PREVIOUS / path.name)
    ]


def _clear_abandoned(path: Path) -> None:
    """Delete the staging folders of `path` that no running writer has locked."""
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


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write a file or a folder at, and then move it to `path` atomically.

    It gets the permissions of what it replaces. A link is followed, and stays. Of several writers at once,
    the last to finish wins. It is on the disk before it gets its name, so a power cut leaves it whole.

    Git ignores a `private` output, and only its owner can read it. If what it replaces was open to a group
    and closed to all others, that choice is kept.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _staging_folder(target) as staging:
            yield (new := staging / _NEW)
            if private:
                _make_private(new)
                _hide_from_git(target)
            for entry in (*new.rglob("*"), new):
                _flush(entry)
            if new.is_dir():
                _replace_folder(target, staging, private)
            else:
                with suppress(FileNotFoundError):
                    _inherit(target, new, private)
                new.replace(target)
            _flush(target.parent)
    except OSError as error:
        # The user knows the output's name, and not that of the hidden path.
        if error.errno in _NO_ROOM or _is_staged(Path(str(error.filename)), target):
            raise OSError(error.errno, os.strerror(error.errno or 0), str(path)) from error
        raise


def _flush(path: Path) -> None:
    """Wait until a file's bytes, or a folder's list of names, are on the disk."""
    if path.is_symlink():
        return
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_FLUSH:
            raise


def _inherit(old: Path, new: Path, private: bool) -> None:
    """Give `new` the permissions of `old`, except that a private output is never open to everyone."""
    copy_permissions(old, new)
    if private and new.stat().st_mode & stat.S_IRWXO:
        _make_private(new)


def _replace_folder(path: Path, staging: Path, private: bool) -> None:
    """Put the staged folder at `path`, moving the old one aside first, as a rename cannot overwrite it."""
    new, aside = staging / _NEW, staging / _PREVIOUS / path.name
    for attempt in count():
        with suppress(FileNotFoundError):
            aside.rename(staging / f"superseded-{attempt}")
        if put_back(path):
            try:
                _inherit(path, new, private)
                path.rename(aside)
            except FileNotFoundError:
                continue
        try:
            new.replace(path)
            return
        except OSError as error:
            if error.errno not in _OCCUPIED:
                raise


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    """Write a UTF-8 text file atomically. `replacing` explains `private`."""
    with replacing(path, private=private) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any], *, private: bool = False) -> None:
    """Write a JSON file atomically. NaN and infinity raise a ValueError."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n", private=private)


def versioned(content: Mapping[str, Any], version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Return the content with the key `format_version` added."""
    return {"format_version": version, **content}


def parse_versioned(text: str | bytes, path: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """Parse a JSON object, check its `format_version`, and return the other keys. `path` is for messages."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} was not written by bater: it has no format version.")
    if version > newest:
        raise InputError(
            f"{path} has the newer format {version}, and this bater reads up to {newest}. Upgrade bater."
        )
    return content
