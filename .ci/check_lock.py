"""Fail unless dvc.lock is about this tree: its commands, its params, and the code that its stages run."""

import subprocess
import sys
from collections.abc import Iterator

from dvc.repo import Repo

FINGERPRINTS = "data/fingerprints/"


def is_same_everywhere(path: str) -> bool:
    return path.startswith(FINGERPRINTS) or bool(subprocess.check_output(["git", "ls-files", "--", path]))


def differences() -> Iterator[str]:
    subprocess.run([sys.executable, "-m", "stages.fingerprint"], check=True)
    with Repo() as repo:
        status = repo.status()
    status.pop("fingerprint", None)  # it always runs
    for stage, changes in status.items():
        for change in changes:
            if isinstance(change, str):
                yield f"{stage}: {change}"
                continue
            # Data and models are absent from a fresh clone, and have other bytes on another CPU.
            for paths in change.values():
                yield from (
                    f"{stage}: {path} {state}" for path, state in paths.items() if is_same_everywhere(path)
                )


if __name__ == "__main__":
    if found := list(differences()):
        sys.exit("\n".join(["dvc.lock is stale. Run `dvc repro`, and commit it with the metrics.", *found]))
    print("dvc.lock matches the tree.")
