"""The saved detector, for the stages that run it."""

from pathlib import Path

from bater.detectors.detector import Detector, load
from bater.models.classifier import load_weights
from bater.models.tensors import read_tensors
from bater.runtime.folder import DetectorFolder
from bater.settings import Settings
from stages import paths
from stages.network import custom_network


def saved_detector(settings: Settings, folder: Path = paths.DETECTOR) -> Detector:
    stored = DetectorFolder(folder)
    network = custom_network(settings.model.name, stored.description.network.outputs)
    if network is not None:  # model.weights may have taken the place of the factory's own
        load_weights(network, read_tensors(stored.file("network")), folder)
    return load(folder, network, settings.device)
