"""Stop on a bad parameter before any work is done.

This reruns on every change to params.yaml. Its output changes only with a served model, so nothing else
reruns because of it.
"""

from pathlib import Path

import numpy as np

from bater.attacks.adaptive.autoattack import require_torchattacks
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.standard.methods import make_attack
from bater.core.devices import resolve_device
from bater.core.errors import InputError
from bater.core.storage import versioned, write_json
from bater.data.prepare_photos import split_photos
from bater.data.readers.layouts import open_source, require_available
from bater.data.readers.photos import read_photos
from bater.defences.outliers import require_outliers
from bater.detectors.methods import method_named
from bater.networks.classifier import Classifier
from bater.networks.factory import is_factory
from bater.networks.taps import resolve_layers
from bater.project.links import link
from bater.settings import Settings, require_resolvable
from bater.training.second import published_second, require_photos_for_a_head
from bater.training.start import build_classifier, require_safetensors
from stages import paths
from stages.inputs import link_images, locate
from stages.network import custom_network
from stages.outliers import link_outliers
from stages.runner import run
from stages.served import served_model


def check(settings: Settings) -> None:
    data, model = settings.data, settings.model
    require_resolvable(settings.detector.fpr, data.calibration)
    resolve_device(settings.device)
    method_named(settings.detector.name)
    for name in settings.experiments.detectors:
        method_named(name, "experiments.detectors")
    for name in settings.attack.extra:
        make_attack(name, settings.attack)
    for name in settings.adaptive.attacks:
        attack_named(name)
    images = link_images(data.path)
    require_outliers(settings.defences.outliers, link_outliers(settings.defences.outliers))
    if settings.adaptive.outside:
        require_torchattacks()
    weights, served = link("weights", locate(model.weights)), settings.served
    for name, value in {
        "weights": model.weights,
        "labels": served.labels,
        "class_names": served.class_names,
    }.items():
        link(f"served_{name}", locate(value) if served.enabled else None)
    classifier = _served(settings, images) if served.enabled else _to_train(settings, images, weights)
    resolve_layers(classifier, settings.detector.layers)
    # `prepare` runs a served model, and no other. So it learns of that model's parameters through this file.
    write_json(
        paths.CHECKED,
        versioned({"model": model.model_dump(), "device": settings.device} if served.enabled else {}),
    )


def _to_train(settings: Settings, images: Path | None, weights: Path | None) -> Classifier:
    data, model = settings.data, settings.model
    require_available(data.name, images)
    if weights:
        require_safetensors(weights)
    # Layer names do not depend on the classes, but a user's factory may insist on the right number.
    classes = data.classes or (
        open_source(data.name, images).classes if is_factory(model.name) else ["a", "b"]
    )
    return build_classifier(model, classes, data.shape, custom_network(model.name, len(classes)))


def _served(settings: Settings, images: Path | None) -> Classifier:
    if images is None or not images.exists():
        raise InputError(
            f"served.enabled needs photos, and data.path, {settings.data.path!r}, does not exist."
        )
    source = read_photos(images, locate(settings.served.labels))
    held_out = np.array([part.held_out for part in source.parts for _ in part.labels])
    training = len(split_photos(held_out, settings.data, settings.seed).train)
    for name in [
        settings.detector.name,
        *settings.experiments.detectors,
        *(["bater"] if settings.experiments.passes else []),
    ]:
        if not training and method_named(name).reference_summaries(["any"], settings.sample):
            raise InputError(
                f"The detector {name} needs training photos of every class, and there are none. "
                "Use photo or photo_fast, or lower data.holdout."
            )
    classifier = served_model(settings).classifier
    if name := settings.served.second_network:
        require_photos_for_a_head(published_second(name), len(classifier.spec.classes), training)
    return classifier


if __name__ == "__main__":
    run(check)
