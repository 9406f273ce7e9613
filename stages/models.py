"""Loading the detector's models, for the stages that sample and fit."""

from bater.core.storage import parse_versioned
from bater.models.bayesian import load_network
from bater.models.model import CLASSIFIER, Model, draw_models
from bater.models.witness import RandomisedWitness, Witness, stand_in_key
from bater.runtime.alarms import WITNESS
from bater.runtime.description import Randomisation
from bater.settings import Settings
from bater.workflow import paths
from stages.network import trained_network


def trained_models(settings: Settings, owner: str = "detector") -> dict[str, Model]:
    """Return the models, with the weight draws that every stage shares and the witness of `owner`."""
    models = draw_models(trained_network(settings), settings.sample.passes, settings.seed)
    classifier = models[CLASSIFIER]
    if settings.witness.is_trained:
        models[WITNESS] = Witness(load_network(paths.witness(owner), classifier.device).classifier)
    elif settings.witness.enabled:
        fitted = Randomisation(**parse_versioned(paths.RANDOMISATION.read_bytes(), paths.RANDOMISATION))
        models[WITNESS] = RandomisedWitness(classifier, fitted, stand_in_key(settings.seed))
    return models
