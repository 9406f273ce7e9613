"""The hashes that DVC records in dvc.lock."""

from contextlib import closing
from pathlib import Path


def dvc_hash(path: Path, project: Path, remember: bool = False) -> str:
    """Return DVC's hash of a file or a folder. With `remember`, a later call reads only changed files."""
    # Late, since a detector that lies in no project does not need them.
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnoreFilter
    from dvc_data.hashfile.build import build
    from dvc_data.hashfile.db import HashFileDB
    from dvc_data.hashfile.state import State, StateNoop

    scratch = str(project.absolute() / ".dvc/tmp/bater")
    ignore = DvcIgnoreFilter(localfs, str(project.absolute()))
    with closing(State(tmp_dir=scratch) if remember else StateNoop()) as state:
        store = HashFileDB(localfs, scratch, state=state)
        return build(store, str(path.absolute()), localfs, "md5", dry_run=True, ignore=ignore)[2].oid
