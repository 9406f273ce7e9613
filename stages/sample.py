"""Pass one set of images through the network, and store the summaries that the detector and BATer read."""

from bater.data.store import ImageTable
from bater.fitting.measuring import write_samples
from bater.fitting.plan import Plan
from bater.models.tensors import read_tensors
from bater.settings import Settings
from bater.workflow import paths
from stages.models import trained_models
from stages.runner import run


def sample(settings: Settings, name: str) -> None:
    plan = Plan.read(paths.PLAN)
    projections = read_tensors(paths.PROJECTIONS)
    images = ImageTable(paths.images(name))
    write_samples(
        trained_models(settings), plan, projections, settings.sample, images, paths.activations(name)
    )


if __name__ == "__main__":
    run(sample)
