"""Choosing the parameters of `bater init --harden`, which fine-tunes the user's model against attacks."""

from pathlib import Path
from typing import Any

import torch

from bater.attacks.adaptive.autoattack import FEWEST_TARGETED_CLASSES
from bater.core.errors import InputError, listing
from bater.data.classes import label_numbers
from bater.data.labels import Labels, check_labels
from bater.data.readers.source import Source
from bater.models.catalogue import build_published, is_published
from bater.models.classifier import Classifier
from bater.models.factory import Factory, is_factory
from bater.models.loaders.from_libraries import declared_by_timm, declared_by_torchvision
from bater.models.loaders.preprocessing import choose_normalisation, choose_preprocessing
from bater.models.probe import random_weights, require_loaded_weights
from bater.models.weights import read_weights, with_new_head, with_own_names
from bater.report.defence_wording import BEFORE
from bater.runtime.description import NetworkSpec
from bater.settings import parse_settings
from bater.training.start import starting_network
from bater.workflow import presets
from bater.workflow.choices import Choice, choose_splits, open_labelled
from bater.workflow.loaders.factory import users_factory
from bater.workflow.model_files import name_model
from bater.workflow.placement import Placement
from bater.workflow.preprocessing import Stated, with_found_steps
from bater.workflow.served import Request, Seen, answers_of, look_at_photos

PRESET = "photos-hardened"

_RENAME = "Rename the classes so that they sort in the order of its outputs."


def choose_for_hardening(request: Request, eps: str, project: Path) -> tuple[Choice, list[Placement]]:
    """Return the parameter values with notes for the user, and the model's files to link to."""
    values = presets.values(PRESET)
    values["attack"]["eps"] = values["train"]["channel"]["eps"] = eps
    if request.fpr is not None:
        values["detector"]["fpr"] = request.fpr
    if not (is_published(request.model) or is_factory(request.model)):
        raise InputError(
            "--harden takes timm/NAME, torchvision/NAME or FILE.py:FUNCTION. For a Hugging Face model, "
            "write a function that builds it and returns its logits."
        )
    images = open_labelled(request.photos)
    if len(images.source.classes) < FEWEST_TARGETED_CLASSES:
        values["adaptive"]["outside"] = ["apgd"]
    weights, placements = name_model(values, request.model, request.weights, project)
    factory = users_factory(request.model)
    own = weights is not None or factory is not None
    stated = request.stated != Stated()
    seen = _take_preprocessing(values, request, images.source, own) if own or stated else None
    height, width = values["data"]["size"]
    reading = (
        f"The hardened model takes them upright, scaled (bicubic) to cover {height} x {width} and cropped at "
        "the centre, so serve it that way. The time goes with the number of pixels in data.size."
    )
    notes = choose_splits(images, values, reading)
    before = "a shorter, plain fine-tuning, since the weights have no head for these classes"
    if own and seen is not None:
        settings, classes = parse_settings(values), images.source.classes
        with torch.random.fork_rng([]):  # building it also shows that the weights fit
            classifier = starting_network(
                settings.model, classes, settings.data.shape, weights, factory
            ).classifier
        notes.append(
            f"The detector holds the fine-tuned weights. Licence: {classifier.spec.licence or 'your own'}."
        )
        if _keeps_its_head(classifier, weights, factory):
            order = f"Its outputs are taken to be, in order: {listing(classes)}."
            labels = Labels(label_numbers(images.source, classes), classes, order)
            if not images.warnings:  # which say that the photos cannot be read yet
                notes += check_labels(labels, seen.positions, answers_of(classifier.eval(), seen), _RENAME)
            values["defences"]["compare"][BEFORE]["train"]["epochs"] = 0
            before = "your model as it is"
    notes.append(
        f"The model is fine-tuned against attacks of L-inf {eps}. The report sets it beside {before}."
    )
    return Choice(values, notes), placements


def _take_preprocessing(values: dict[str, Any], request: Request, source: Source, own: bool) -> Seen:
    """Set the model's input size and normalisation in `values`, and return some preprocessed photos."""
    name, stated, pipeline = request.model, with_found_steps(request.stated, source), None
    values["model"].update(mean=stated.mean, std=stated.std)
    settings = parse_settings({**values, "served": stated.steps()})
    if name.startswith("timm/"):
        pipeline = declared_by_timm(build_published(name, 1)).pipeline
    elif is_published(name):
        pipeline = declared_by_torchvision(name, build_published(name, 1)).pipeline
    steps = choose_preprocessing(pipeline, settings.served, upright=False)
    mean, std = choose_normalisation(pipeline, settings.model, grey=False)
    spec = NetworkSpec(
        name=name,
        classes=[],
        shape=(3, steps.crop[0], steps.crop[1]),
        mean=mean,
        std=std,
        preprocessing=steps,
    )
    values["data"]["size"] = list(steps.crop)
    values["model"].update(mean=mean, std=std)
    if own:
        stated.require_all(spec if pipeline else None)
    if steps.bgr or stated.channels == 1:
        raise InputError(f"--harden takes a model of RGB images, and {stated.preprocess} gives BGR or grey.")
    return look_at_photos(source, spec)


def _keeps_its_head(classifier: Classifier, weights: Path | None, factory: Factory | None) -> bool:
    """Return whether the given weights include a last layer for the data's classes.

    A factory that loads no weights at all raises an InputError.
    """
    body, classes = classifier.body, len(classifier.spec.classes)
    if weights is not None:
        given = with_own_names(read_weights(weights), body)
        return all(value is given.get(name) for name, value in with_new_head(given, body, classes).items())
    assert factory is not None
    random = random_weights(factory, classifier.spec)
    # Later layers may be a new head on a trained network.
    if next(body.named_parameters())[0] in random:
        require_loaded_weights(factory, classifier.spec)
    return not random
