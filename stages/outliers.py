"""Where defences.outliers points."""

from pathlib import Path

from bater.data.readers.named import DOWNLOADS
from bater.project.links import link
from stages.inputs import locate


def link_outliers(value: str) -> Path | None:
    """Link the outliers' path. It is None for the name of a set that can be downloaded, and for no set."""
    return link("outliers", None if value in DOWNLOADS else locate(value))
