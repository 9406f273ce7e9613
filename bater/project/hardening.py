"""Starting values for hardening the user's own model on their labelled photos."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from bater.attacks.adaptive.autoattack import FEWEST_TARGETED_CLASSES
from bater.core.errors import InputError
from bater.defences.wording import BEFORE
from bater.networks.catalogue import published_side
from bater.networks.factory import call_factory, is_factory, split_factory
from bater.networks.huggingface import is_huggingface
from bater.project import presets
from bater.project.choices import Choice, choose_splits, open_labelled
from bater.project.model_files import name_model
from bater.project.placement import Placement
from bater.project.served import Request
from bater.settings import parse_settings
from bater.training.start import starting_network
from bater.training.weights import adapted, read_weights, with_new_head

PRESET = "photos-hardened"

_USUAL_SIDE = 224


def choose_for_hardening(request: Request, eps: str, project: Path) -> tuple[Choice, list[Placement]]:
    """The parameter values and what to tell the user, and the further files that the project must link to."""
    values = presets.values(PRESET)
    values["attack"]["eps"] = values["train"]["channel"]["eps"] = eps
    values["detector"]["fpr"] = values["detector"]["fpr"] if request.fpr is None else request.fpr
    weights, placements = name_model(values, request.model, request.weights, project)
    if is_huggingface(values["model"]["name"]):
        raise InputError(
            "--harden takes timm/NAME, torchvision/NAME or FILE.py:FUNCTION. For a Hugging Face model, "
            "write a function that builds it and returns its logits."
        )
    images = open_labelled(request.photos)
    if len(images.source.classes) < FEWEST_TARGETED_CLASSES:
        values["adaptive"]["outside"] = ["apgd"]
    side = _USUAL_SIDE if is_factory(request.model) else published_side(request.model)
    if own := weights is not None or is_factory(request.model):
        values["data"]["size"] = [side, side]
    side = values["data"]["size"][0]
    notes = choose_splits(
        images,
        values,
        f"They are read at {side} x {side}. Set data.size to the size that you serve. The time goes with the "
        "number of pixels.",
    )
    if own and _keeps_its_head(values, request, images.source.classes, weights):
        values["defences"]["compare"][BEFORE]["train"]["epochs"] = 0
        before = (
            "your model as it is. Its outputs must be in the classes' order, or list them in data.classes"
        )
    else:
        before = "a shorter, plain fine-tuning, since the weights have no head for these classes"
    notes.append(
        f"The model is fine-tuned against attacks of L-inf {eps}. The report sets it beside {before}."
    )
    return Choice(values, notes), placements


def _keeps_its_head(
    values: dict[str, Any], request: Request, classes: list[str], weights: Path | None
) -> bool:
    """Whether the model already answers with these classes. Building it also shows that the weights fit."""
    settings = parse_settings(values)
    factory = partial(call_factory, *split_factory(request.model)) if is_factory(request.model) else None
    with torch.random.fork_rng([]):
        body = starting_network(
            settings.model, classes, settings.data.shape, weights, factory
        ).classifier.body
    if weights is None:
        return True
    given = adapted(read_weights(weights), body)
    return all(value is given.get(name) for name, value in with_new_head(given, body, len(classes)).items())
