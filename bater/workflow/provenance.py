"""reports/provenance.json, which records what the metrics describe, and the libraries' versions."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

from bater.core.storage import versioned, write_json
from bater.runtime.folder import MANIFEST, file_digest
from bater.workflow import links
from bater.workflow.paths import DETECTOR, METRICS, PROVENANCE, images

_LIBRARIES = ("bater", "torch", "torchvision", "timm", "foolbox", "numpy", "pillow", "scikit-learn", "dvc")


def digests(project: Path) -> dict[str, str]:
    """Return the SHA-256 of the metrics and of the detector's manifest, which has its files' checksums."""
    files = {"detector": DETECTOR / MANIFEST, "metrics": METRICS}
    # As text, since git may change the ends of lines.
    return {
        name: hashlib.sha256((project / file).read_text("utf-8", "replace").encode()).hexdigest()
        for name, file in files.items()
    }


def write_provenance() -> None:
    """Record the digests and versions of the project in the working folder."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    files = {
        "weights": DETECTOR / "network.safetensors",
        "training images": images("train"),
        "held-out images": images("clean"),
    }
    if (given := links.FOLDER / "weights").is_symlink() and given.is_file():
        files["your file of weights"] = given
    sha256 = digests(Path()) | {name: file_digest(file) for name, file in files.items()}
    write_json(PROVENANCE, versioned({"sha256": sha256, "versions": versions}))
