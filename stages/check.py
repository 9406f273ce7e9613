"""Stop on a bad parameter before any work is done.

This reruns on every change to params.yaml. Its output changes only with a served model, so nothing else
reruns because of it.
"""

from bater.core.storage import versioned, write_json
from bater.defences.outliers import require_outliers
from bater.project.checks import check_choices, check_served, check_training, smoothing_warning
from bater.project.links import link
from bater.settings import Settings
from stages import paths
from stages.inputs import link_images, locate
from stages.network import factory_of
from stages.outliers import link_outliers
from stages.runner import run


def check(settings: Settings) -> None:
    model, served = settings.model, settings.served
    check_choices(settings)
    if warning := smoothing_warning(settings):
        print(warning)
    images, weights = link_images(settings.data.path), link("weights", locate(model.weights))
    require_outliers(settings.defences.outliers, link_outliers(settings.defences.outliers))
    labels, class_names = locate(served.labels), locate(served.class_names)
    for name, path in {"weights": weights, "labels": labels, "class_names": class_names}.items():
        link(f"served_{name}", path if served.enabled else None)
    if served.enabled:
        check_served(settings, images, weights, factory_of(model.name), labels, class_names)
    else:
        check_training(settings, images, weights, factory_of(model.name))
    # `prepare` runs a served model, and no other. So it learns of that model's parameters through this file.
    write_json(
        paths.CHECKED,
        versioned({"model": model.model_dump(), "device": settings.device} if served.enabled else {}),
    )


if __name__ == "__main__":
    run(check)
