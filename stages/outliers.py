"""Where defences.outliers points."""

from pathlib import Path

from bater.data.readers.named import DOWNLOADS
from stages.inputs import locate


def locate_outliers(value: str) -> Path | None:
    """Return the outliers' path. It is None for the name of a set that can be downloaded, and for no set."""
    return None if value in DOWNLOADS else locate(value)
