"""Choosing the parameters of `bater init --model`, by loading the served model and trying it on photos."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import torch

from bater.core.errors import InputError, listing
from bater.data.labels import confirm_labels, match_labels
from bater.data.prepare import held_out_mask
from bater.data.prepare_photos import describe_photos
from bater.data.readers.photos import find_labels_file, read_photos
from bater.data.readers.source import Source
from bater.data.splits import is_users_split, split_photos
from bater.models.catalogue import pinned_name
from bater.models.classifier import Classifier
from bater.models.loaders import ServedModel, load_served
from bater.models.loaders.second import (
    FEWEST_PHOTOS_FOR_A_HEAD,
    published_second,
    shares_architecture,
    shares_classes,
)
from bater.models.probe import probe_network, require_loaded_weights
from bater.models.tensors import to_unit_range
from bater.runtime.depth import Peak, dark_warnings
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import decode_for, network_input
from bater.runtime.task import Task
from bater.settings import NO_WITNESS, Settings, calibration_images_needed, parse_settings
from bater.workflow import presets
from bater.workflow.choices import Choice
from bater.workflow.estimate import estimate_time
from bater.workflow.loaders.factory import users_factory
from bater.workflow.model_files import name_model
from bater.workflow.placement import Placement, place
from bater.workflow.preprocessing import Stated, with_found_steps
from bater.workflow.witness import choose_witness

PRESET = "photos"

# It takes more photos to tell labels from chance.
_PHOTOS_SEEN, _LABELLED_PHOTOS_SEEN = 32, 128
# For a served model that has the architecture of the usual second network.
_OTHER_SECOND = "timm/resnet18.a1_in1k"
# The share held out, and the most training photos, where the second network needs a new head.
_HOLDOUT_FOR_A_HEAD, _MOST_FOR_A_HEAD = 0.75, 500
# Calibration takes this share, and whatever the other splits do not need: so many photos, or as many as give
# that number of false alarms. It costs one scan a photo.
_CALIBRATION_SHARE, _ENOUGH_OTHERS, _ENOUGH_ALARMS = 0.36, 1500, 5
_FEWEST_BESIDE_CALIBRATION, _ENOUGH = 20, 300
# C&W stops at the nearest mistake, which hardly transfers.
_FEW_ATTACKED = 8


@dataclass(frozen=True)
class Request:
    """The arguments of `bater init --model`."""

    photos: Path
    model: str
    weights: Path | None = None
    labels: Path | None = None
    fpr: float | None = None
    fast: bool = False
    class_names: Path | None = None
    stated: Stated = field(default_factory=Stated)
    protect: Sequence[str] = ()
    witness: str | None = None
    witness_weights: Path | None = None
    multi_label: Sequence[float] = ()


@dataclass(frozen=True)
class Seen:
    """A few photos drawn at random: their positions in the set, model inputs, sizes and peaks."""

    positions: np.ndarray
    pixels: torch.Tensor
    sizes: list[tuple[int, int]]
    peaks: list[Peak]


def choose_for_served(request: Request, project: Path, images: Placement) -> tuple[Choice, list[Placement]]:
    """Return the parameter values with notes for the user, and the model's and labels' files to link to."""
    values = presets.values(PRESET)
    values["detector"].update(name="photo_fast" if request.fast else "photo")
    if request.fpr is not None:
        values["detector"]["fpr"] = request.fpr
    labels_file = request.labels or find_labels_file(request.photos)
    source = read_photos(request.photos, labels_file)
    stated = with_found_steps(request.stated, source)
    values["served"].update(stated.steps(), multi_label=list(request.multi_label))
    if request.multi_label:
        values["served"]["protected_labels"] = list(dict.fromkeys(request.protect))
    values["model"].update(mean=stated.mean, std=stated.std)
    values["data"]["channels"] = stated.channels
    parse_settings(values)  # so that a bad flag is named before any download
    weights, placements = _name_files(values, request, labels_file, project, images)
    if values["served"]["second_network"].partition(".")[0] == re.split("[.@]", values["model"]["name"])[0]:
        values["served"]["second_network"] = _OTHER_SECOND

    settings = parse_settings(values)
    factory = users_factory(request.model)
    model = load_served(
        settings.model, settings.served, weights, request.class_names, factory, stated.channels
    )
    if (spec := model.classifier.spec).multi_label and not request.multi_label:  # by its own configuration
        return choose_for_served(replace(request, multi_label=[0.5]), project, images)
    probe_network(model.classifier, [], factory)
    if factory is not None and weights is None:
        require_loaded_weights(factory, spec)
    if model.own_weights:
        stated.require_all(spec if model.declares else None)
    seen = look_at_photos(source, spec)
    held_out = held_out_mask(source)
    height, width = (median_low(sides) for sides in zip(*seen.sizes, strict=True))
    notes = [
        f"Found {len(held_out):,} photos, about {height} x {width}.",
        *describe_photos(source),
        # Without their white level the photos are nearly black, so `prepare` must check the labels.
        *(dark_warnings(seen.peaks) or [_describe_labels(source, model, seen)]),
        *_describe_model(stated, settings.model.name, model),
    ]
    if spec.preprocessing and spec.preprocessing.skips_pixels:
        values["detector"]["corruptions"] = [*values["detector"]["corruptions"], "moire"]
    if spec.no_gradient:
        notes.append(_without_gradients(values, spec.no_gradient))
    second, new_head = _second_network(values, model.classifier, seen, notes)
    if request.protect and not request.multi_label:
        notes.append(_describe_protected(request.protect, source, model, seen))
        values["attack"]["protect"] = list(dict.fromkeys(request.protect))
    name = NO_WITNESS if (request.fast or spec.no_gradient) and request.witness is None else request.witness
    witness, note = choose_witness(values, name, request.witness_weights, held_out, spec)
    notes.append(note)
    if spec.no_gradient:
        values["adaptive"]["attacks"] = []
    _choose_splits(values, held_out, new_head)

    settings = parse_settings(values)
    split = split_photos(held_out, settings.data, settings.seed)
    counts = {
        "training": len(split.train),
        **dict(zip(*np.unique(split.test_splits, return_counts=True), strict=True)),
    }
    notes.append(f"Splits made: {', '.join(f'{count:,} {name}' for name, count in counts.items() if count)}.")
    if len(split.test) < _ENOUGH:
        notes.append(
            f"With fewer than {_ENOUGH} held-out photos, the detector and its metrics will be rough."
        )
    size = _attacked_size(height, width, seen, settings, notes)
    estimate = estimate_time(settings, split, model.classifier, second, witness, size)
    training = f" {_duration(estimate.witness)} to train the witness," if witness else ""
    notes.append(
        f"Time: about{training} {_duration(estimate.fitting)} to fit the detector on this machine, and "
        f"at most {_duration(estimate.judging)} more to judge it. A photo that the first adaptive attacks "
        f"cannot get past it adds up to {_duration(estimate.survivor)}. "
        "Fewer `images` under attack and adaptive take less. A grade of `good` takes more effort than this, "
        "and `bater verdict` says which settings to raise."
    )
    return Choice(values, notes), placements


def _name_files(
    values: dict[str, Any], request: Request, labels: Path | None, project: Path, images: Placement
) -> tuple[Path | None, list[Placement]]:
    """Set the parameters that name the model's and labels' files. Return the weights and the placements."""
    weights, placements = name_model(values, request.model, request.weights, project)
    if labels is not None and labels.resolve().is_relative_to(request.photos.resolve()):
        inner = labels.resolve().relative_to(request.photos.resolve())
        values["served"]["labels"] = (images.path / inner).as_posix()
    elif labels is not None:
        placements.append(place(labels, project, "--labels", "labels", tracked=True))
        values["served"]["labels"] = placements[-1].path
    if request.class_names is not None:
        placements.append(place(request.class_names, project, "--class-names", "class_names", tracked=True))
        values["served"]["class_names"] = placements[-1].path
    if request.witness_weights is not None:
        placements.append(place(request.witness_weights, project, "--witness-weights", "witness"))
        values["witness"]["weights"] = placements[-1].path
    return weights, placements


@torch.no_grad()
def answers_of(classifier: Classifier, seen: Seen) -> np.ndarray:
    """Return the class that the classifier gives each of the photos."""
    return torch.cat([classifier(batch) for batch in seen.pixels.split(8)]).argmax(1).numpy()


def look_at_photos(source: Source, spec: NetworkSpec) -> Seen:
    """Return some of the photos, drawn at random and preprocessed for the model."""
    shape, preprocessing = spec.shape, spec.preprocessing
    count = min(len(source), _LABELLED_PHOTOS_SEEN if source.classes else _PHOTOS_SEEN)
    # At random, since every other photo, say, may be of one class.
    wanted = np.random.default_rng(0).choice(len(source), count, replace=False)
    positions, pixels, sizes, peaks, failure = [], [], [], [], "there are none"
    for position, name, picture in source.pictures_at(set(wanted.tolist())):
        try:
            photo = decode_for(picture, preprocessing)
            pixels.append(network_input(photo, shape, preprocessing))
        except InputError as error:  # `prepare` lists them all
            failure = f"{name}: {error}"
            continue
        positions.append(position)
        sizes.append(photo.size[::-1])
        peaks += [photo.peak] if photo.peak else []
        del photo  # or two large photos would be in memory at once
    if not pixels:
        raise InputError(f"None of the photos that were tried can be read: {failure}")
    return Seen(np.array(positions), to_unit_range(np.stack(pixels), torch.device("cpu")), sizes, peaks)


def _describe_labels(source: Source, model: ServedModel, seen: Seen) -> str:
    labels = match_labels(source, model.classifier.spec.classes, model.aliases, model.named)
    return " ".join(confirm_labels(labels, seen.positions, answers_of(model.classifier, seen))[1])


def _describe_protected(names: Sequence[str], source: Source, model: ServedModel, seen: Seen) -> str:
    """Return a note on the protected classes, and on how many of the photos that were seen are of them."""
    classes = match_labels(source, model.classifier.spec.classes, model.aliases, model.named).classes
    task, answers = Task.protecting(names, classes, "--protect"), answers_of(model.classifier, seen)
    return (
        f"Only mistakes on photos of {listing(classes[each].partition(',')[0] for each in task.protected)} "
        f"count. The model puts {task.matters(answers).sum()} of the {len(answers)} photos that it saw "
        "there. Only such photos are attacked, so bring a few hundred. The run stops if a split has none."
    )


def _describe_model(stated: Stated, name: str, model: ServedModel) -> list[str]:
    spec = model.classifier.spec
    upright = spec.preprocessing and spec.preprocessing.upright
    alike = (
        "the same inputs" if stated.error < 0.1 else f"inputs within {stated.error:.1f} grey levels of those"
    )
    classes = listing((each.partition(",")[0] for each in spec.classes), 3)
    kinds = "classes" if spec.multi_label is None else "sets of labels as its classes"
    return [
        f"Model: {name}, with {len(spec.classes):,} {kinds} "
        f"({classes if model.named else 'numbered, unless the labels or --class-names name them'}).",
        f"Its weights stay unchanged, and the detector holds a copy. Licence: {spec.licence or 'your own'}.",
        f"Preprocessing: {spec.describe_input()}. "
        f"The EXIF orientation is {'applied' if upright else 'ignored'} (served.upright).",
        *([f"{stated.preprocess} gives {alike}."] if stated.preprocess else []),
    ]


def _without_gradients(values: dict[str, Any], cause: str) -> str:
    """Set the attacks and the detector for a model that gives only logits, and return a note on that."""
    values["detector"]["name"] = "photo_logits"
    values["attack"]["sparse"]["norms"], values["attack"]["extra"] = [], {}
    values["detector"].update(evaluation_only=[], traces=[])
    values["attack"]["pgd"]["images"] = values["attack"]["fgsm"]["images"] = 0
    values["attack"]["cw"]["images"] = _FEW_ATTACKED
    return (
        f"The model has no gradient that bater can follow. {cause} So the attacks are transferred from the "
        "second network, the detector reads only pixels and logits, and the verdict cannot tell how it holds "
        "against an attacker who has a gradient. To find out, give the model as it was before its export."
    )


def _second_network(
    values: dict[str, Any], served: Classifier, seen: Seen, notes: list[str]
) -> tuple[Classifier, bool]:
    """Download the second network and pin its revision. Return it, and whether it needs a new last layer."""
    try:
        name = values["served"]["second_network"] = pinned_name(values["served"]["second_network"])
    except InputError as error:
        raise InputError(f"The detector needs a small second network. {error}") from None
    second = published_second(name)
    if shares_architecture(second, served) and not name.startswith(_OTHER_SECOND):
        values["served"]["second_network"] = _OTHER_SECOND
        return _second_network(values, served, seen, notes)
    new_head = not shares_classes(second, served, seen.pixels[:: math.ceil(len(seen.pixels) / _PHOTOS_SEEN)])
    head = ", with a new head that learns the model's answers" if new_head else ""
    notes.append(
        f"Detector: {values['detector']['name']}. Its second network is {name}{head}. Licence: "
        f"{second.spec.licence}."
    )
    return second, new_head


def _choose_splits(values: dict[str, Any], held_out: np.ndarray, new_head: bool) -> None:
    """Set the sizes of the splits in `values`. Raise an InputError if there are too few photos."""
    data, fpr = values["data"], values["detector"]["fpr"]
    if new_head and data["holdout"] == 1:
        holdout = max(_HOLDOUT_FOR_A_HEAD, round(1 - _MOST_FOR_A_HEAD / len(held_out), 4))
        data.update(holdout=min(holdout, 0.9999), train_limit=_MOST_FOR_A_HEAD)
    calibration, supplied = calibration_images_needed(fpr), is_users_split(held_out)
    needed = calibration + _FEWEST_BESIDE_CALIBRATION
    if new_head and not supplied:
        needed = math.ceil(max(needed / data["holdout"], FEWEST_PHOTOS_FOR_A_HEAD / (1 - data["holdout"])))
    if (count := int(held_out.sum()) if supplied else len(held_out)) < needed:
        raise InputError(
            f"There are too few photos. A false-alarm rate of {fpr * 100:g}% needs at least {needed}"
            f"{' in val and test' if supplied else ''}, and there are {count}. "
            "A few hundred more give metrics to trust."
        )
    data["test_limit"] = max(data["test_limit"], 2 * calibration)
    count = min(data["test_limit"], count if supplied else int(count * data["holdout"]))
    share = max(round(_CALIBRATION_SHARE * count), count - max(_ENOUGH_OTHERS, round(_ENOUGH_ALARMS / fpr)))
    data["calibration"] = max(calibration, min(share, count - _FEWEST_BESIDE_CALIBRATION))


def _attacked_size(
    height: int, width: int, seen: Seen, settings: Settings, notes: list[str]
) -> tuple[int, int]:
    """Return the size at which a typical photo is attacked, and add a note if any photo is scaled down."""
    limit = settings.served.max_side
    if large := sum(max(size) > limit for size in seen.sizes):
        notes.append(
            f"{large} of the {len(seen.sizes)} photos that were looked at are over {limit} pixels long. The "
            "attacks work on copies that are scaled down to that, unless you raise served.max_side. Clean "
            "photos and scans always go through the model's preprocessing from their full size."
        )
    share = min(1, limit / max(height, width))
    return max(1, round(height * share)), max(1, round(width * share))


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "1 minute"
