"""Choose the signals' layers, fit any projections, and store summaries of each class's reference images."""

from bater.data.store import ImageTable
from bater.fitting.assembly import assemble
from bater.models.tensors import write_tensors
from bater.settings import Settings
from bater.workflow import paths
from stages.models import trained_models
from stages.runner import run


def references(settings: Settings) -> None:
    train = ImageTable(paths.images("train"))
    assembly = assemble(trained_models(settings), train, settings, paths.REFERENCES, with_bater=True)
    assembly.plan.save(paths.PLAN)
    write_tensors(paths.PROJECTIONS, assembly.projections)


if __name__ == "__main__":
    run(references)
