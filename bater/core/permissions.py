"""Who may read a new file or folder: its permissions, and whether git takes it."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def make_private(path: Path) -> None:
    """Take all rights to a file, or to a folder and its contents, from everyone but the owner."""
    for entry in (path, *path.rglob("*")):
        if not entry.is_symlink():
            with suppress(PermissionError):  # some file systems have no modes to set
                entry.chmod(entry.stat().st_mode & stat.S_IRWXU)


def hide_from_git(path: Path) -> None:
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
