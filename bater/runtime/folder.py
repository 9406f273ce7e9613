"""A detector on disk: safetensors files, and detector.json with its description and all checksums."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load, save

from bater.core.errors import InputError
from bater.core.storage import parse_versioned, put_back, replacing, versioned, write_json
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.runtime.migrations import from_format_1

MANIFEST = "detector.json"
PARTS = ("network", "draws", "references", "projections", "calibration", "probe")
FORMAT_VERSION = 2
_MOST_READS = 20

Content = TypeVar("Content")


class DetectorFolder:
    """A saved detector, checked against its checksums."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / MANIFEST
        if folder.is_file():
            raise InputError(f"{folder} is not a detector, which is a folder. Name the one with {MANIFEST}.")
        if not path.is_file():
            raise InputError(
                f"{folder} is not a detector: it has no {MANIFEST}. `dvc repro` makes models/detector."
            )
        content = parse_versioned(text := path.read_bytes(), path, FORMAT_VERSION)
        if content.pop("sha256", None) != _content_digest(content):
            raise InputError(f"{path} was altered or damaged: its checksum does not match.")
        try:
            described = content["detector"]
            first_format = json.loads(text)["format_version"] == 1
            self.description = Description(**from_format_1(described) if first_format else described)
            self.fpr = float(content["fpr"])
            self.digests = {part: content["files"][part] for part in _parts(self.description)}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not describe a detector that this bater knows: {error}") from None
        for part, digest in self.digests.items():
            if not (file := _file(folder, part)).is_file():
                raise InputError(f"{file} is missing. Copy the detector's whole folder.")
            if file_digest(file) != digest:
                raise InputError(f"{file} is truncated or was altered: its checksum does not match.")

    def file(self, part: str) -> Path:
        """Return the path of one part's tensors."""
        return _file(self.folder, part)

    def calibration(self) -> Calibration:
        """Read the calibration scores and the target false-alarm rate."""
        stored = load(self.file("calibration").read_bytes())
        return Calibration(stored["scores"], self.fpr, stored.get("features"))


def read_whole(folder: Path, read: Callable[[DetectorFolder], Content]) -> Content:
    """Return the result of `read` on the saved detector, and never a mix of two if a save interferes."""
    return _undisturbed(folder, lambda: read(DetectorFolder(folder)))


def _undisturbed(folder: Path, look: Callable[[], Content]) -> Content:
    """Call `look`, and again if a save has replaced the folder meanwhile."""
    for _ in range(_MOST_READS):
        before = _edition(folder)
        try:
            content = look()
        except Exception:  # a file that vanishes raises many kinds
            if _edition(folder) == before:
                raise
        else:
            if _edition(folder) == before:
                return content
    raise InputError(f"{folder} was replaced each of the {_MOST_READS} times that it was read.")


def _edition(folder: Path) -> tuple[int, int] | None:
    """Return a value that changes whenever the folder is replaced. First undo any interrupted save."""
    try:
        put_back(Path(os.path.realpath(folder)))
        status = folder.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def require_replaceable(folder: Path) -> None:
    """Raise an InputError if the folder holds anything but a detector, since saving replaces all of it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. A detector is saved as a folder.")
    if not folder.exists():
        return
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is read-only. Save to a new folder, or make this one writable.")
    if os.path.ismount(folder.resolve()):
        raise InputError(f"{folder} is a mount point, which cannot be replaced. Save to a folder within it.")
    ours = {".DS_Store", *_own_files(folder)}
    if others := sorted(path.name for path in folder.iterdir() if path.name not in ours or path.is_dir()):
        raise InputError(f"{folder} holds {others[0]}, which is no part of a detector. Save to a new folder.")


def _own_files(folder: Path) -> list[str]:
    """List the files that the folder's manifest claims. With none, a network.safetensors is the user's."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        names = [MANIFEST, *(_file(folder, part).name for part in content["files"])]
    except (OSError, KeyError, TypeError, ValueError):
        return []
    return names if {"format_version", "detector"} <= set(content) else []


def write_detector(
    folder: Path,
    description: Description,
    calibration: Calibration,
    parts: Mapping[str, Mapping[str, np.ndarray]],
) -> None:
    """Replace the folder with a detector. `parts` holds the tensors of all its parts but the calibration."""
    _undisturbed(folder, lambda: require_replaceable(folder))
    clean = {"scores": calibration.scores}
    if calibration.features is not None:
        clean["features"] = calibration.features
    parts = {**parts, "calibration": clean}
    with replacing(folder, private=True) as partial:
        partial.mkdir()
        for part in _parts(description):
            arrays = {name: np.array(values, order="C") for name, values in parts[part].items()}
            _file(partial, part).write_bytes(save(arrays, {"bater": json.dumps(versioned({}))}))
        content = {
            "detector": description.model_dump(mode="json"),
            "fpr": calibration.fpr,
            "files": {part: file_digest(_file(partial, part)) for part in _parts(description)},
        }
        content["sha256"] = _content_digest(content)
        write_json(partial / MANIFEST, versioned(content, FORMAT_VERSION))


def _parts(description: Description) -> tuple[str, ...]:
    return (*PARTS, *description.other_networks)


def _file(folder: Path, part: str) -> Path:
    return folder / f"{part}.safetensors"


def file_digest(path: Path) -> str:
    """Return the file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_digest(content: Mapping[str, Any]) -> str:
    # Of the content and not the bytes, so that a checkout that changes line endings does no harm.
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
