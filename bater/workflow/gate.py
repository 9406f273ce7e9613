"""Checking that a project's metrics are up to date, and reading earlier ones, for `bater verdict`."""

import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.scm import resolve_rev

from bater.core.errors import InputError, listing
from bater.core.storage import parse_versioned
from bater.workflow import fingerprints, paths, provenance


def require_current_metrics(project: Path) -> None:
    """Raise an InputError if the metrics are those of another detector, or if `dvc repro` would redo them."""
    file = project / paths.PROVENANCE
    try:
        stored = parse_versioned(file.read_bytes(), file).get("sha256", {})
        found = provenance.digests(project)
    except FileNotFoundError as error:
        raise InputError(
            f"There is no {error.filename}, so nothing ties the metrics to a detector. Run `dvc repro`."
        ) from None
    if other := [name for name in found if stored.get(name) != found[name]]:
        raise InputError(f"The {' and the '.join(other)} changed after the evaluation. Run `dvc repro`.")
    try:
        with chdir(project):
            stale = _stale_stages()
    except DvcException as error:
        raise InputError(f"DVC cannot tell whether the metrics are up to date: {error}") from None
    if stale:
        raise InputError(f"The metrics are out of date: DVC would rerun {listing(stale)}. Run `dvc repro`.")


def metrics_at(revision: str, project: Path) -> dict[str, Any]:
    """Return the project's metrics at a commit, a branch, a tag or a DVC experiment."""
    try:
        with Repo(str(project)) as repo:
            tree = repo.scm.get_fs(resolve_rev(repo.scm, revision))
            inner = Path(repo.root_dir).relative_to(repo.scm.root_dir) / paths.METRICS
            stored = tree.cat_file(f"/{inner.as_posix()}")
    except (DvcException, OSError) as error:
        raise InputError(
            f"--against {revision!r} has no {paths.METRICS} to compare with: {error}. In CI, fetch that "
            "revision too."
        ) from None
    return parse_versioned(stored, Path(f"{revision}:{paths.METRICS}"))


def _stale_stages() -> list[str]:
    """Renew the fingerprints, and return the stages leading to the metrics that DVC would rerun."""
    with Repo() as repo, repo.lock:
        stages = {stage.name: stage for stage in repo.stage.collect("evaluate", with_deps=True)}
        first = stages.pop(fingerprints.SCRIPT)
        # Not through DVC, which would write dvc.lock.
        done = subprocess.run([sys.executable, *shlex.split(first.cmd)[1:]], capture_output=True, text=True)
        if done.returncode:
            raise InputError(done.stderr.strip().removeprefix("error: "))
        return sorted(name for name, stage in stages.items() if stage.changed())
