"""The saved detector, for the stages that run it."""

from bater.detectors.deployed import Detector, load
from bater.detectors.folder import DetectorFolder
from bater.settings import Settings
from stages import paths
from stages.network import custom_network


def saved_detector(settings: Settings) -> Detector:
    spec = DetectorFolder(paths.DETECTOR).description.network
    return load(paths.DETECTOR, custom_network(settings.model.name, spec.outputs), settings.device)
