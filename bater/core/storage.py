"""Files that appear whole or not at all, and that state their format."""

import errno
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.core.permissions import copy_permissions, hide_from_git, make_private
from bater.core.staging import NEW, OCCUPIED, PREVIOUS, is_staged, put_back, staging_folder

FORMAT_VERSION = 1
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Some file systems cannot flush a folder, and a drop box cannot be opened for reading.
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write a file or a folder at. It takes the place of `path` once complete.

    It gets the permissions of what it replaces. A link is followed, and stays. Of several writers at once,
    the last to finish wins. It is on the disk before it gets its name, so a power cut leaves it whole.

    Git ignores a `private` output, and only its owner can read it. If what it replaces was open to a group
    and closed to all others, that choice is kept.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with staging_folder(target) as staging:
            yield (new := staging / NEW)
            if private:
                make_private(new)
                hide_from_git(target)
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
        if error.errno in _NO_ROOM or is_staged(Path(str(error.filename)), target):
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
    copy_permissions(old, new)
    if private and new.stat().st_mode & stat.S_IRWXO:
        make_private(new)


def _replace_folder(path: Path, staging: Path, private: bool) -> None:
    """A rename cannot overwrite a folder, so the old one is set aside first. Another writer may cut in."""
    new, aside = staging / NEW, staging / PREVIOUS / path.name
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
            if error.errno not in OCCUPIED:
                raise


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
    """The content with this bater's `format_version` added."""
    return {"format_version": FORMAT_VERSION, **content}


def parse_versioned(text: str | bytes, path: Path) -> dict[str, Any]:
    """Parse the JSON of `versioned` content, and check and drop its version. `path` is for messages."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} was not written by bater: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format {version}, and this bater reads up to {FORMAT_VERSION}. "
            "Upgrade bater."
        )
    return content
