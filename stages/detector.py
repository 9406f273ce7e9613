"""Loading the saved detector, for the stages that run it."""

from pathlib import Path

from bater.detectors.detector import Detector, load
from bater.models.classifier import load_weights
from bater.models.copies import copy_custom
from bater.models.tensors import read_tensors
from bater.models.witness import RandomisedWitness, stand_in_key
from bater.runtime.folder import DetectorFolder
from bater.settings import Settings
from bater.workflow import paths
from bater.workflow.loaders.factory import users_factory


def saved_detector(settings: Settings, folder: Path = paths.DETECTOR) -> Detector:
    """Load the detector in `folder`, with the user's own network if `model.name` names one."""
    stored, network = DetectorFolder(folder), None
    if factory := users_factory(settings.model.name):
        network = copy_custom(factory(stored.description.network.outputs))
        # model.weights may have taken the place of the factory's own.
        load_weights(network, read_tensors(stored.file("network")), folder)
    detector = load(folder, network, settings.device)
    if isinstance(detector.witness, RandomisedWitness):
        detector.witness.key = stand_in_key(settings.seed)
    return detector
