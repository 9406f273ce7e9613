"""Measure the accuracy, robustness and cost of one entry of `defences.compare`."""

from bater.core.tables import write_frame
from bater.data.store import EVALUATION, ImageTable
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.report.defence_wording import describe
from bater.settings import Settings
from bater.studies.defences.build import build_defence
from bater.studies.defences.comparison import alarm_metrics
from bater.studies.defences.cost import prediction_flops, training_flops
from bater.studies.defences.outliers import read_outliers
from bater.studies.defences.predictive import first_images
from bater.studies.defences.robustness import robustness_table
from bater.workflow import paths
from bater.workflow.loaders.images import locate_outliers
from stages.network import trained_network
from stages.runner import run


def defence(settings: Settings, name: str) -> None:
    shared, own, seed = settings.defences, settings.defences.compare[name], settings.seed
    train, clean = ImageTable(paths.images("train")), ImageTable(paths.images("clean"))
    network, training = trained_network(settings, paths.defence_network(name)), own.training(settings.train)
    model, device = build_defence(own, network, train, settings.sample.passes, seed), network.device
    images, labels = first_images(clean, EVALUATION, shared.images, device)
    path, outliers = locate_outliers(shared.outliers), None
    if shared.outliers:
        outliers = to_unit_range(
            read_outliers(shared.outliers, path, len(images), clean.info.shape, seed), device
        )
    with seeded(seed, "defence", device):
        table = robustness_table(model, images, labels, outliers, shared).assign(
            defence=name,
            description=describe(own, training, network.spec.mode == "twin"),
            prediction_flops=prediction_flops(model, images),
            training_flops=training_flops(network, train, training),
            **alarm_metrics(model, clean, settings, device),
        )
    write_frame(paths.experiment("defences", name), table)


if __name__ == "__main__":
    run(defence)
