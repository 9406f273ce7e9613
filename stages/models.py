"""Loading the detector's models, for the stages that sample and fit."""

from bater.models.model import CLASSIFIER, Model, draw_models
from bater.models.witness import run_witness
from bater.runtime.alarms import WITNESS
from bater.settings import Settings
from stages import paths
from stages.network import trained_network


def trained_models(settings: Settings, owner: str = "detector") -> dict[str, Model]:
    """Return the models, with the weight draws that every stage shares and the witness of `owner`."""
    models = draw_models(trained_network(settings), settings.sample.passes, settings.seed)
    if settings.witness.enabled:
        models[WITNESS] = run_witness(
            settings.witness, models[CLASSIFIER], paths.witness(owner), settings.seed
        )
    return models
