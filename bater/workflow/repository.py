"""Setting up git and DVC in a new project, and making its first commit."""

import logging
import os
import shutil
import subprocess
from pathlib import Path

from bater.core.errors import InputError
from bater.workflow.edits import Edits

DVC_FILES = [".dvc/config", ".dvc/.gitignore"]


def _git(project: Path, *arguments: str) -> None:
    # Within a git hook, these would turn the command on the hook's repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    done = subprocess.run(
        ["git", *arguments], cwd=project, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise InputError(f"git failed: {(done.stderr or done.stdout).strip()}")


def initialise(project: Path, edits: Edits) -> None:
    """Run `git init` and `dvc init` in the project, unless it has its own repositories already."""
    if shutil.which("git") is None:
        raise InputError("DVC needs git, which is not installed.")
    if not (project / ".git").exists():
        edits.claim(project / ".git")
        _git(project, "init", "--quiet")
    if not (project / ".dvc").exists():
        edits.claim(project / ".dvc")
        _initialise_dvc(project)


def _initialise_dvc(project: Path) -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logger = logging.getLogger("dvc")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        # The user never sees DVC's notice about its analytics, so they start switched off.
        with Repo.init(str(project)) as repo, repo.config.edit() as config:
            config["core"]["analytics"] = False
    except DvcException as error:
        raise InputError(f"dvc init failed: {error}") from None
    finally:
        logger.setLevel(level)


def cache_notices(project: Path) -> list[str]:
    """Return the remedy if DVC's cache has a path that is not ASCII, on which DVC's experiments fail."""
    if str(project.resolve()).isascii():
        return []
    from dvc.config import Config

    if Config(str(project / ".dvc"))["cache"].get("dir", str(project.resolve())).isascii():
        return []
    return [
        "This folder's path is not ASCII, which DVC's `exp run --temp` and `--queue` cannot encode. "
        "To use them, move .dvc/cache to an ASCII path, and run `dvc cache dir --local THAT_PATH`."
    ]


def make_private_folders(project: Path) -> None:
    """Create DVC's cache, data/ and models/ where they are missing, readable by this user alone.

    DVC keeps no file's mode in its cache or when it restores one, so only the folder can protect the file.
    """
    for folder in (project / ".dvc/cache", project / "data", project / "models"):
        if folder.parent.is_dir() and not os.path.lexists(folder):
            folder.mkdir(0o700)


def commit(project: Path, files: list[str], message: str) -> None:
    """Commit these files and no others, even if the user has staged more."""
    try:
        for role in ("AUTHOR", "COMMITTER"):
            _git(project, "-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT")
    except InputError:
        raise NoIdentityError("git does not know who you are") from None
    _git(project, "add", "--force", "--", *files)
    _git(project, "commit", "--quiet", "--message", message, "--", *files)


class NoIdentityError(InputError):
    """Git cannot commit, since no user name or email address is configured."""

    pass
