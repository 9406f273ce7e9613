"""Opening a detector with the network's factory that the user named."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from bater.detectors.deployed import Detector, load, require_custom
from bater.detectors.folder import read_whole
from bater.networks.factory import call_factory, split_factory


def open_detector(folder: Path, factory: str | None, device: str) -> Detector:
    """Load a saved detector. For a custom network, `factory` names what builds it, as FILE.py:FUNCTION."""
    if factory is None:
        return load(folder, device=device)
    spec = read_whole(folder, lambda stored: stored.description.network)
    require_custom(spec)
    with redirect_stdout(sys.stderr):  # standard output is for the results
        network = call_factory(*split_factory(factory), spec.outputs)
    return load(folder, network, device)
