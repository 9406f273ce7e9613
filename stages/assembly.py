"""Loading what the stages before `fit` have stored, for the stages that fit a detector."""

from bater.fitting.assembly import Assembly
from bater.fitting.plan import Plan
from bater.fitting.samples import SampleTable
from bater.fitting.selection import fitted_attacks
from bater.fitting.tables import FeatureTables
from bater.models.tensors import read_tensors
from bater.settings import Settings
from bater.workflow import paths
from stages.models import trained_models


def stored_assembly(settings: Settings, owner: str = "detector") -> Assembly:
    """Return the parts of a detector, with the witness of `owner`."""
    plan, projections = Plan.read(paths.PLAN), read_tensors(paths.PROJECTIONS)
    return Assembly(
        trained_models(settings, owner), plan, SampleTable(paths.REFERENCES), projections, settings
    )


def stored_features(settings: Settings) -> FeatureTables:
    """Return the features of the clean images, and of the attacks that may be fitted on."""
    attacks = fitted_attacks(settings.attack.names, settings.detector)
    return FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
