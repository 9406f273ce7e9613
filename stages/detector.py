"""The saved detector, for the stages that run it."""

from pathlib import Path

from bater.detectors.deployed import Detector, load
from bater.detectors.folder import DetectorFolder
from bater.settings import Settings
from stages import paths
from stages.network import custom_network


def saved_detector(settings: Settings, folder: Path = paths.DETECTOR) -> Detector:
    spec = DetectorFolder(folder).description.network
    return load(folder, custom_network(settings.model.name, spec.outputs), settings.device)
