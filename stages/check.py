"""Stop on a bad parameter before any work is done.

This reruns on every change to params.yaml. Its output is constant, so nothing reruns because of it.
"""

from bater.attacks.adaptive.autoattack import require_torchattacks
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.standard.methods import make_attack
from bater.core.devices import resolve_device
from bater.core.storage import versioned, write_json
from bater.data.readers.layouts import open_source, require_available
from bater.defences.outliers import require_outliers
from bater.detectors.methods import method_named
from bater.networks.factory import is_factory
from bater.networks.taps import resolve_layers
from bater.project.links import link
from bater.settings import Settings, require_resolvable
from bater.training.start import build_classifier, require_safetensors
from stages import paths
from stages.inputs import link_images, locate
from stages.network import custom_network
from stages.outliers import link_outliers
from stages.runner import run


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
    require_available(data.name, images := link_images(data.path))
    require_outliers(settings.defences.outliers, link_outliers(settings.defences.outliers))
    if settings.adaptive.outside:
        require_torchattacks()
    if weights := link("weights", locate(model.weights)):
        require_safetensors(weights)

    # Layer names do not depend on the classes, but a user's factory may insist on the right number.
    classes = data.classes or (
        open_source(data.name, images).classes if is_factory(model.name) else ["a", "b"]
    )
    classifier = build_classifier(model, classes, data.shape, custom_network(model.name, len(classes)))
    resolve_layers(classifier, settings.detector.layers)
    write_json(paths.CHECKED, versioned({}))


if __name__ == "__main__":
    run(check)
