"""Giving a new file or folder the permissions of the one that it replaces."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def copy_permissions(old: Path, new: Path) -> None:
    """Copy the mode, the access list, the group and, where allowed, the owner.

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
