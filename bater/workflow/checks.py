"""What the `check` stage proves of a run's settings, images and network, before any work is done."""

from pathlib import Path

from bater.attacks.adaptive.autoattack import require_enough_classes, require_torchattacks
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.standard.methods import make_attack
from bater.core.errors import InputError
from bater.core.text import number
from bater.data.classes import chosen_classes
from bater.data.prepare import held_out_mask
from bater.data.readers.layouts import source_classes
from bater.data.readers.photos import read_photos
from bater.data.splits import split_photos
from bater.models.devices import resolve_device, seeded
from bater.models.factory import Factory
from bater.models.loaders import load_served
from bater.models.loaders.preprocessing import missing_steps, unstated_error
from bater.models.loaders.second import published_second, require_photos_for_a_head
from bater.models.probe import probe_network, require_loaded_weights
from bater.settings import Settings, require_resolvable
from bater.signals import signal_class
from bater.signals.recipes import alarm_recipes, recipe_named, require_detectors
from bater.signals.sampling import need_references
from bater.training.start import starting_network


def check_choices(settings: Settings) -> None:
    """Refuse a device, detector or attack that is not there, and a false-alarm rate that is out of reach."""
    require_resolvable(settings.detector.fpr, settings.data.calibration)
    for rate in settings.experiments.evasion_curve:
        require_resolvable(number(str(rate)), settings.data.calibration, "experiments.evasion_curve")
    resolve_device(settings.device)
    detector = settings.detector
    for name in detector.signals:
        signal_class(name)
    named = {"detector.name": [detector.name], "detector.alarms": detector.alarms}
    for key, names in (named | {"experiments.detectors": settings.experiments.detectors}).items():
        require_detectors(names, key)
    for name in settings.attack.extra:
        make_attack(name, settings.attack)
    for name in settings.adaptive.attacks:
        attack_named(name)
    if settings.adaptive.outside:
        require_torchattacks()


def smoothing_warning(settings: Settings) -> str:
    """What to tell the user if a network is to be smoothed that never saw noise in training, or else ""."""
    noisy = any(leaf.noise for leaf in settings.train.channel.leaves)
    if noisy or not settings.experiments.smoothing:
        return ""
    return (
        "warning: experiments.smoothing adds noise that the network is not trained under, so it will "
        "certify little. Set train.channel.kind to gaussian, and train.channel.noise to that value."
    )


def check_training(
    settings: Settings, images: Path | None, weights: Path | None, factory: Factory | None
) -> None:
    """Build the network as `train` will, for the data's classes and with its weights, and probe it."""
    data = settings.data
    classes = chosen_classes(source_classes(data.name, images, data.classes), data.classes)
    _check_classes(settings, len(classes))
    with seeded(settings.seed, "initialise"):
        network = starting_network(settings.model, classes, data.shape, weights, factory)
        probe_network(network.classifier, settings.detector.layers, factory)
    if factory is not None and weights is None and settings.model.mode == "unchanged":
        require_loaded_weights(factory, network.spec)


def check_served(
    settings: Settings,
    images: Path | None,
    weights: Path | None,
    factory: Factory | None,
    labels: Path | None,
    class_names: Path | None,
) -> None:
    """Load a served model and probe it, and see that its detector has the photos that it needs."""
    data, served = settings.data, settings.served
    if images is None or not images.exists():
        raise InputError(f"served.enabled needs photos, and data.path, {data.path!r}, does not exist.")
    training = len(split_photos(held_out_mask(read_photos(images, labels)), data, settings.seed).train)
    if not training:
        _require_no_references(settings)
    model = load_served(settings.model, served, weights, class_names, factory, data.channels)
    missing = missing_steps(served.resize, served.crop, served.interpolation)
    if model.own_weights and model.declares and missing:
        raise unstated_error(missing, model.classifier.spec)
    classes = len(model.classifier.spec.classes)
    _check_classes(settings, classes)
    probe_network(model.classifier, settings.detector.layers, factory)
    if factory is not None and weights is None:
        require_loaded_weights(factory, model.classifier.spec)
    if served.second_network:
        require_photos_for_a_head(published_second(served.second_network), classes, training)


def _check_classes(settings: Settings, classes: int) -> None:
    for name in settings.adaptive.outside:
        require_enough_classes(name, classes)


def _require_no_references(settings: Settings) -> None:
    experiments = settings.experiments
    recipes = alarm_recipes(settings.detector) | {
        name: recipe_named(name)
        for name in [*experiments.detectors, *(["bater"] if experiments.passes else [])]
    }
    for name, recipe in recipes.items():
        if need_references(recipe.signals):
            raise InputError(
                f"The detector {name} needs training photos of every class, and there are none. "
                "Use photo or photo_fast, or lower data.holdout."
            )
