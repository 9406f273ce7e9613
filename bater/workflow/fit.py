"""`bater.fit`, which does what the stages up to `fit` do, in one call and with no project."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from bater.attacks.standard.run import attack_table
from bater.core.errors import InputError, listing
from bater.core.seeds import step_rng
from bater.data.labels import plausible_accuracy
from bater.data.store import CALIBRATION, FIT, TRAIN, ImageInfo, ImageTable, pixel_column, write_images
from bater.detectors.detector import Detector
from bater.fitting.assembly import assemble
from bater.fitting.fit import fit_detector
from bater.fitting.selection import fitted_attacks
from bater.models.classifier import Classifier, count_outputs
from bater.models.copies import copy_custom
from bater.models.devices import resolve_device, seeded
from bater.models.loaders.second import served_network
from bater.models.model import CLASSIFIER, draw_models
from bater.models.probe import probe_network
from bater.models.tensors import Images, to_unit_range
from bater.models.witness import RandomisedWitness, Witness, fit_randomisation
from bater.runtime.alarms import WITNESS
from bater.runtime.arrays import as_floats, check_layout
from bater.runtime.calibration import first_copies
from bater.runtime.description import CUSTOM, NetworkSpec
from bater.runtime.task import SINGLE_LABEL
from bater.settings import (
    NO_WITNESS,
    RANDOMISED,
    STANDARD_ATTACKS,
    Settings,
    calibration_images_needed,
    parse_settings,
)
from bater.signals.recipes import require_detectors, signals_in_use
from bater.signals.sampling import need_references
from bater.training.witness import new_witness
from bater.workflow import presets
from bater.workflow.documents import overlay
from bater.workflow.loaders.files import locate

_SECTIONS = ("attack", "witness", "sample", "references", "features", "detector")
_REFERENCE_SHARE, _CALIBRATION_SHARE, _MOST_TO_FIT = 1 / 3, 0.4, 3000
_FEWEST_TO_FIT, _BATCH_SIZE = 20, 32


def fit(
    model: nn.Module,
    images: Images,
    labels: Sequence[int] | np.ndarray | torch.Tensor | None = None,
    *,
    classes: Sequence[str] | None = None,
    preset: str = "photos",
    params: Mapping[str, Any] | None = None,
    device: str | torch.device = "auto",
) -> Detector:
    """Fit and calibrate a detector for a trained classifier, which stays as it is.

    It splits the images, attacks some, fits the alarms on those, and sets the threshold on the others. It
    does not judge the result: the workflow does that, and so does `bater evaluate` for a saved detector.

    Args:
        model: A module that maps pixels in [0, 1], N x C x H x W, to logits, so it must hold its own
            normalisation. It is copied. Pass it to `bater.load` to open the saved detector.
        images: Clean images that the model was not trained on, as a tensor or NumPy array, N x C x H x W,
            of uint8 or of floats in [0, 1]. Floats are rounded to 8 bits, and duplicates count once.
        labels: The images' classes, counted from 0. By default, the model's answers stand in.
        classes: The class names, in label order. By default, their numbers.
        preset: The preset that gives the sections `attack`, `witness`, `sample`, `references`, `features`
            and `detector`: `"photos"` attacks at 4/255, and `"mnist-5k"` suits digits.
        params: Changes to those sections and to `seed`, by their keys in `params.yaml`. There is a second
            network only if `served.second_network` names one, and a witness only if `witness.name` does.
            A published network is then downloaded, and a witness trains on half of the images.
        device: `"cpu"`, `"cuda"`, `"cuda:N"` or a `torch.device`. `"auto"` takes a GPU if there is one.

    Returns:
        The detector, on that device. Its `read` scales and crops files to the size of `images`.

    Raises:
        InputError: The model, the images, the labels or a parameter cannot be used, there are too few
            images for the false-alarm rate, or no attack succeeds.

    Example:
        ```python
        detector = bater.fit(model, images, params={"attack.eps": "8/255", "detector.fpr": 0.01})
        detector.save("my-detector")
        ```
    """
    settings, target = _settings(preset, params or {}), resolve_device(device)
    # Whatever modes the caller is in, attacks need gradients, and the threshold must be set in float32.
    with (
        TemporaryDirectory() as scratch,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(target.type, enabled=False),
        seeded(settings.seed, "initialise", target),
    ):
        folder, pixels = Path(scratch), _pixels(images)
        classifier = _classifier(model, pixels, classes, settings).to(target)
        spec, answers = classifier.spec, _answers(classifier, pixels)
        given = answers if labels is None else _labels(labels, answers, len(spec.classes))
        info = ImageInfo("custom", spec.classes, spec.shape, model_labelled=labels is None)
        train, clean = _write_splits(pixels, given, info, settings, folder)
        network = served_network(classifier.cpu(), settings, train).to(target).eval().requires_grad_(False)
        tables = {"clean": clean}
        for name in fitted_attacks(settings.attack.names, settings.detector):
            attack_table(name, settings.attack, network, clean, settings.seed, folder / f"{name}.images")
            tables[name] = ImageTable(folder / f"{name}.images")
        models = draw_models(network, settings.sample.passes, settings.seed)
        if settings.witness.name == RANDOMISED:
            models[WITNESS] = RandomisedWitness(
                models[CLASSIFIER], fit_randomisation(models[CLASSIFIER], clean)
            )
        elif settings.witness.enabled:
            own = settings.model_copy(update={"device": str(target)})
            weights = locate(settings.witness.weights)
            models[WITNESS] = Witness(new_witness(own, train, [TRAIN], weights, settings.seed))
        assembly = assemble(models, train, settings, folder / "references.sample")
        return fit_detector(assembly.measure(tables, folder), assembly, clean)[0]


def _settings(preset: str, params: Mapping[str, Any]) -> Settings:
    chosen = presets.values(preset)
    values: dict[str, Any] = {name: chosen[name] for name in _SECTIONS} | {"served": {"second_network": ""}}
    values["witness"]["name"] = NO_WITNESS
    # Nothing is judged here, and transfer needs a second network.
    left_out = set(values["detector"].pop("evaluation_only"))
    if not params.get("served.second_network"):
        left_out.add("transfer")
    # The preset's attacks are replaced whole, or they could not be left out.
    kept = {} if "attack.extra" in params else values["attack"]["extra"]
    values["attack"]["extra"] = kept = {name: each for name, each in kept.items() if name not in left_out}
    values["detector"]["traces"] = [
        name for name in values["detector"]["traces"] if name in (*STANDARD_ATTACKS, *kept)
    ]
    for key, value in params.items():
        if key.partition(".")[0] not in (*_SECTIONS, "seed") and key != "served.second_network":
            raise InputError(f"bater.fit takes no {key}. It takes seed, and keys of {listing(_SECTIONS)}.")
        for name in reversed(key.split(".")):
            value = {name: value}
        values = overlay(values, value)
    settings = parse_settings(values)
    require_detectors([settings.detector.name], "detector.name")
    require_detectors(settings.detector.alarms, "detector.alarms")
    return settings


def _pixels(images: Images) -> np.ndarray:
    shape: Sequence[int] = getattr(images, "shape", ())
    if len(shape) != 4 or shape[1] not in (1, 3) or not shape[0]:
        raise InputError("Images must be one tensor or array, N x C x H x W, with 1 or 3 channels.")
    check_layout(images, (shape[1], shape[2], shape[3]))
    parts = (as_floats(images[start : start + _BATCH_SIZE]) for start in range(0, len(images), _BATCH_SIZE))
    return np.concatenate([(part * 255).round().astype(np.uint8) for part in parts])


def _classifier(
    model: nn.Module, pixels: np.ndarray, classes: Sequence[str] | None, settings: Settings
) -> Classifier:
    if not isinstance(model, nn.Module):
        raise InputError("The model must be a torch.nn.Module. For a model's name, use `bater init --model`.")
    body = copy_custom(model).cpu().float().eval()
    spec = NetworkSpec(name=CUSTOM, mode="unchanged", classes=[], shape=pixels.shape[1:])
    outputs = count_outputs(Classifier(spec, body), "the size of the images")
    names = [str(label) for label in range(max(2, outputs))] if classes is None else list(map(str, classes))
    if not len(names) == len(set(names)) == max(2, outputs):
        raise InputError(
            f"The model has {outputs} outputs, so it needs {max(2, outputs)} distinct class names."
        )
    spec = spec.model_copy(update={"classes": names, "one_logit": outputs == 1})
    probe_network(classifier := Classifier(spec, body), settings.detector.layers, lambda _: copy_custom(body))
    return classifier


@torch.no_grad()
def _answers(classifier: Classifier, pixels: np.ndarray) -> np.ndarray:
    batches = torch.from_numpy(pixels).split(_BATCH_SIZE)
    logits = torch.cat([classifier(to_unit_range(each, classifier.device)) for each in batches])
    return SINGLE_LABEL.decide(logits).cpu().numpy()


def _labels(labels: Any, answers: np.ndarray, classes: int) -> np.ndarray:
    given = labels.cpu().numpy() if isinstance(labels, torch.Tensor) else np.asarray(labels)
    if given.shape != answers.shape or given.dtype.kind not in "iu" or (given // classes).any():
        raise InputError(f"The labels must be {len(answers)} whole numbers from 0 to {classes - 1}.")
    if (agreeing := (given == answers).mean()) < plausible_accuracy(classes, given, answers):
        raise InputError(
            f"The model agrees with only {agreeing:.0%} of the labels, as it would by chance. "
            "Check their order, and that the model takes plain pixels in [0, 1]."
        )
    return given.astype(np.int64)


def _write_splits(
    pixels: np.ndarray, labels: np.ndarray, info: ImageInfo, settings: Settings, folder: Path
) -> tuple[ImageTable, ImageTable]:
    """Deal the distinct images at random, and return the references' table and that of the other images."""
    order = step_rng(settings.seed, "fit/splits").permutation(first_copies(pixels, set()))
    needs_references = need_references(signals_in_use(settings.detector))
    trains = needs_references or settings.served.second_network
    training = round((0.5 if settings.witness.is_trained else _REFERENCE_SHARE * bool(trains)) * len(order))
    needed = calibration_images_needed(settings.detector.fpr)
    rest = len(order) - training
    calibration = max(needed, round(_CALIBRATION_SHARE * rest), rest - _MOST_TO_FIT)
    if (fitting := len(order) - training - calibration) < _FEWEST_TO_FIT:
        raise InputError(
            f"{len(order)} distinct images are too few: detector.fpr = {settings.detector.fpr:g} needs "
            f"{needed} to calibrate on, {training} serve as references, and the fit needs {_FEWEST_TO_FIT}."
        )
    if needs_references and len(np.unique(labels[order[:training]])) < len(info.classes):
        raise InputError(
            f"The detector {settings.detector.name} needs references of every class, and some have too few "
            "images. Bring more, or use photo or photo_fast."
        )
    sides = np.repeat([TRAIN, CALIBRATION, FIT], [training, calibration, fitting])
    rows = pa.table(
        {"source": order, "side": sides, "label": labels[order], "pixels": pixel_column(pixels[order])}
    )
    write_images(folder / "train.images", [rows[:training]], info)
    write_images(folder / "clean.images", [rows[training:]], info)
    return ImageTable(folder / "train.images"), ImageTable(folder / "clean.images")
