"""Checkpoints of the stages that train, which resume only a training of the same inputs and code."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from bater.settings import Settings
from bater.training.checkpoints import Checkpoints
from bater.workflow.fingerprints import Fingerprints


def checkpoints_for(
    folder: Path, script: str, settings: Settings, parameters: object, files: Iterable[Path]
) -> Checkpoints:
    """Return the checkpoints of a training into `folder`, by a digest of its code, parameters and files."""
    digest = hashlib.sha256(repr((parameters, Fingerprints(settings).of(script))).encode())
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    # Beside the folder, since DVC removes a stage's outputs before it runs.
    return Checkpoints(folder.with_name(f".{folder.name}.checkpoint"), digest.hexdigest())
