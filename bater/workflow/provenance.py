"""reports/provenance.json, which records the detector that the metrics describe, and library versions."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

from bater.core.storage import versioned, write_json

DETECTOR = Path("models/detector")
METRICS = Path("reports/metrics.json")
FILE = METRICS.with_name("provenance.json")

_LIBRARIES = ("bater", "torch", "torchvision", "timm", "foolbox", "numpy", "pillow", "scikit-learn", "dvc")


def digests(project: Path) -> dict[str, str]:
    """Return the SHA-256 of the metrics and of the detector's manifest, which has its files' checksums."""
    files = {"detector": DETECTOR / "detector.json", "metrics": METRICS}
    # As text, since git may change the ends of lines.
    return {
        name: hashlib.sha256((project / file).read_text("utf-8", "replace").encode()).hexdigest()
        for name, file in files.items()
    }


def write_provenance() -> None:
    """Record the digests and versions of the project in the working folder."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    write_json(FILE, versioned({"sha256": digests(Path()), "versions": versions}))
