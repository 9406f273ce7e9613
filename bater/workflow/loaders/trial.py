"""A trial load of the run's model, which finds what is wrong with it before any image is prepared."""

from bater.core.errors import InputError
from bater.data.classes import chosen_classes
from bater.data.prepare import held_out_mask
from bater.data.readers.layouts import source_classes
from bater.data.readers.photos import read_photos
from bater.data.splits import split_photos
from bater.models.classifier import Classifier
from bater.models.factory import Factory
from bater.models.loaders.preprocessing import missing_steps, unstated_error
from bater.models.loaders.second import published_second, require_photos_for_a_head
from bater.runtime.task import Task
from bater.settings import Settings
from bater.signals.recipes import alarm_recipes, recipe_named
from bater.signals.sampling import need_references
from bater.training.start import starting_network
from bater.workflow.loaders.files import locate
from bater.workflow.loaders.served import served_model


def trial_classifier(settings: Settings, factory: Factory | None) -> Classifier:
    """Build the classifier as `train` will, for the data's classes and with its starting weights."""
    if settings.served.enabled:
        return _served_classifier(settings, factory)
    data, model = settings.data, settings.model
    classes = chosen_classes(source_classes(data.name, locate(data.path), data.classes), data.classes)
    Task.protecting(settings.attack.protect, classes)
    return starting_network(model, classes, data.shape, locate(model.weights), factory).classifier


def _served_classifier(settings: Settings, factory: Factory | None) -> Classifier:
    """Load the served model. Raise an InputError if its preprocessing is unknown or photos are lacking."""
    data, served = settings.data, settings.served
    if (images := locate(data.path)) is None:
        raise InputError(f"served.enabled needs photos, and data.path, {data.path!r}, does not exist.")
    held_out = held_out_mask(read_photos(images, locate(served.labels)))
    if not (training := len(split_photos(held_out, data, settings.seed).train)):
        _require_no_references(settings)
        if settings.witness.is_trained:
            raise InputError(
                "The witness needs training photos, and there are none. Lower data.holdout, or set "
                "witness.name to randomised."
            )
    model = served_model(settings, factory)
    spec, missing = model.classifier.spec, missing_steps(served.resize, served.crop, served.interpolation)
    if model.own_weights and model.declares and missing:
        raise unstated_error(missing, spec)
    attack = settings.attack
    if spec.no_gradient and (settings.adaptive.attacks or attack.sparse.norms or not served.second_network):
        raise InputError(
            f"The model has no gradient. {spec.no_gradient} So it needs a served.second_network to transfer "
            "attacks from, and adaptive.attacks and attack.sparse.norms must be empty."
        )
    if served.second_network:
        require_photos_for_a_head(published_second(served.second_network), len(spec.classes), training)
    return model.classifier


def _require_no_references(settings: Settings) -> None:
    """Raise an InputError if any detector of the run compares images with training images."""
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
