"""The checks of a run's settings, files and network that the `check` stage makes before any work is done."""

from bater.attacks.adaptive.autoattack import require_enough_classes, require_torchattacks
from bater.attacks.adaptive.methods import attack_named
from bater.core.errors import InputError
from bater.core.text import number
from bater.data.store import ImageInfo
from bater.models.devices import resolve_device, seeded
from bater.models.loaders.from_onnx import files_beside
from bater.models.probe import probe_network, require_loaded_weights
from bater.runtime.alarms import WITNESS
from bater.runtime.description import ONNX
from bater.settings import Settings, require_resolvable
from bater.signals import signal_class
from bater.signals.recipes import require_detectors, signals_in_use
from bater.studies.defences.outliers import require_outliers
from bater.training.witness import starting_witness
from bater.workflow.links import link_factory_files
from bater.workflow.loaders.factory import users_factory
from bater.workflow.loaders.files import link_inputs, locate
from bater.workflow.loaders.images import locate_outliers
from bater.workflow.loaders.trial import trial_classifier
from bater.workflow.opened import RecordingFactory


def check_run(settings: Settings) -> None:
    """Raise an InputError for whatever would stop a later stage, and renew the links to the user's files."""
    _check_choices(settings)
    link_inputs(settings)
    require_outliers(settings.defences.outliers, locate_outliers(settings.defences.outliers))
    own = users_factory(settings.model.name)
    factory = None if own is None else RecordingFactory(own)
    with seeded(settings.seed, "initialise"):
        classifier = trial_classifier(settings, factory)
        for name in settings.adaptive.outside:
            require_enough_classes(name, len(classifier.spec.classes))
        probe_network(classifier, settings.detector.layers, factory)
        if settings.witness.is_trained:
            info = ImageInfo("", classifier.spec.classes, classifier.spec.shape)
            starting_witness(settings.witness, info, locate(settings.witness.weights))
    if factory is not None and not settings.model.weights.strip() and settings.model.mode == "unchanged":
        require_loaded_weights(factory, classifier.spec)
    beside = files_beside(locate(settings.model.weights)) if settings.model.name == ONNX else []
    link_factory_files(beside if factory is None else factory.files)


def _check_choices(settings: Settings) -> None:
    """Raise an InputError for an unknown device, detector or attack, or an unreachable false-alarm rate."""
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
    if WITNESS in signals_in_use(detector):
        raise InputError("The signal witness comes with witness.name, and cannot be named elsewhere.")
    for name in settings.attack.extra:
        from bater.attacks.standard.methods import make_attack  # late, since Foolbox is slow to import

        make_attack(name, settings.attack)
    for name in settings.adaptive.attacks:
        attack_named(name)
    if settings.adaptive.outside:
        require_torchattacks()


def smoothing_warning(settings: Settings) -> str:
    """Return a warning if a network that is trained without noise is to be smoothed, and otherwise ""."""
    noisy = any(leaf.noise for leaf in settings.train.channel.leaves)
    if noisy or not settings.experiments.smoothing:
        return ""
    return (
        "warning: experiments.smoothing adds noise that the network is not trained under, so it will "
        "certify little. Set train.channel.kind to gaussian, and train.channel.noise to that value."
    )
