"""Stop on a bad parameter before any work is done.

This reruns on every change to params.yaml. Its output changes only with a served model, so nothing else
reruns because of it.
"""

from bater.core.storage import versioned, write_json
from bater.settings import Settings
from bater.studies.defences.outliers import require_outliers
from bater.workflow.checks import check_choices, check_served, check_training, smoothing_warning
from bater.workflow.links import link_factory_files
from bater.workflow.opened import RecordingFactory
from stages import paths
from stages.inputs import locate
from stages.links import link_inputs
from stages.network import factory_of
from stages.outliers import locate_outliers
from stages.runner import run


def check(settings: Settings) -> None:
    model, served = settings.model, settings.served
    check_choices(settings)
    if warning := smoothing_warning(settings):
        print(warning)
    link_inputs(settings)
    images, weights = locate(settings.data.path), locate(model.weights)
    require_outliers(settings.defences.outliers, locate_outliers(settings.defences.outliers))
    labels, class_names = locate(served.labels), locate(served.class_names)
    own = factory_of(model.name)
    factory = None if own is None else RecordingFactory(own)
    if served.enabled:
        check_served(settings, images, weights, factory, labels, class_names)
    else:
        check_training(settings, images, weights, factory)
    link_factory_files([] if factory is None else factory.files)
    # `prepare` runs a served model, and no other. So it learns of that model's parameters through this file.
    write_json(
        paths.CHECKED,
        versioned({"model": model.model_dump(), "device": settings.device} if served.enabled else {}),
    )


if __name__ == "__main__":
    run(check)
