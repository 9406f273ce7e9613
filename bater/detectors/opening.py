"""Opening a detector with the network's factory that the user named."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch

from bater.detectors.detector import Detector, load, require_custom
from bater.detectors.weights import OtherWeightsError
from bater.models.classifier import load_weights
from bater.models.copies import copy_custom
from bater.models.factory import call_factory, split_factory
from bater.models.tensors import read_tensors
from bater.runtime.folder import read_whole


def open_detector(folder: Path, factory: str | None, device: str) -> Detector:
    """Load a saved detector. For a custom network, `factory` names what builds it, as FILE.py:FUNCTION."""
    if factory is None:
        return load(folder, device=device)
    spec = read_whole(folder, lambda stored: stored.description.network)
    require_custom(spec)
    with redirect_stdout(sys.stderr):  # standard output is for the results
        network = call_factory(*split_factory(factory), spec.outputs)
        try:
            return load(folder, network, device)
        except OtherWeightsError:
            # A factory whose weights differ from call to call has not loaded a trained model.
            again = call_factory(*split_factory(factory), spec.outputs)
            if all(map(torch.equal, network.parameters(), again.parameters())):
                raise
    network = copy_custom(network)
    load_weights(network, read_whole(folder, lambda stored: read_tensors(stored.file("network"))), folder)
    return load(folder, network, device)
