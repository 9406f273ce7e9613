"""The user's own files, which params.yaml names."""

import os
from pathlib import Path

from bater.settings import Settings
from bater.workflow.fingerprints import Fingerprints


def locate(value: str) -> Path | None:
    """The path that a parameter names, or None if it is empty."""
    if not value.strip():
        return None
    path = Path(value).expanduser()
    # `dvc exp run --temp` works in a copy of the project, which lacks the files that git does not track.
    in_original = Path(os.environ.get("DVC_ROOT", "")) / path
    return in_original if not path.exists() and in_original.exists() else path


def fingerprints(settings: Settings) -> Fingerprints:
    """The stages' fingerprints, which take in the user's network file if model.name names one."""
    return Fingerprints(settings, locate(settings.model.name.rpartition(":")[0]))
