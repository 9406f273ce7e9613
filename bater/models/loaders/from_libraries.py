"""Loading a served model from timm, from torchvision, or from the user's own function."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from bater.core.errors import InputError
from bater.models.catalogue import (
    UNSTATED_LICENCE,
    Size,
    build_published,
    first_convolution,
    published_licence,
    published_weights,
    timm_config,
    torchvision_weights,
    usual_normalisation,
    with_one_channel,
)
from bater.models.classifier import load_weights
from bater.models.copies import copy_custom
from bater.models.factory import Factory
from bater.models.loaders.declared import Declared, Pipeline, imagenet_classes
from bater.models.weights import State, implied_classes, read_weights, with_own_names, without_wrapper_prefix

_OF_THE_CLASSES = ("num_classes", "label_names", "label_descriptions")


def with_weights(
    body: nn.Module, build: Callable[[int], nn.Module], weights: State, origin: object
) -> nn.Module:
    """Load the weights and return the network. If they have another number of classes, `build` remakes it."""
    weights = with_own_names(weights, body)
    if (classes := implied_classes(body, weights)) is not None:
        body = build(classes)
    load_weights(body.cpu().float(), weights, origin)
    return body


def load_published(name: str, path: Path | None, size: Size | None) -> Declared:
    """Load a timm or torchvision model, with the weights in the file `path` or else its published ones."""
    from_timm = name.startswith("timm/")
    if from_timm and path is not None and path.is_dir():
        return _load_timm_folder(name, path, size)
    if from_timm and path is None and not timm_config(name).num_classes:
        raise InputError(
            f"model.name is {name!r}, whose published weights extract features and have no classes. "
            "Set model.weights to the file of your fine-tuned model."
        )
    build = partial(build_published, name, size=size)
    body = build(1000)  # first, so that a wrong name is reported as one and not as a failed download
    weights = published_weights(name, size) if path is None else read_weights(path)
    body = _with_any_channels(body, build, weights, path or name)
    return declared_by_timm(body) if from_timm else declared_by_torchvision(name, body)


def _with_any_channels(
    body: nn.Module, build: Callable[[int], nn.Module], weights: State, origin: object
) -> nn.Module:
    """Load the weights as `with_weights` does, into a network for grey images if they are for those."""
    first = first_convolution(body)
    given = first and without_wrapper_prefix(weights, body).get(f"{first[0]}.weight")
    if given is None or given.shape[1:2] != (1,):
        return with_weights(body, build, weights, origin)
    return with_weights(with_one_channel(body), lambda count: with_one_channel(build(count)), weights, origin)


def timm_folder_config(folder: Path) -> dict[str, Any]:
    """Return the config.json of a folder that timm's `save_for_hf` wrote, or for any other folder nothing."""
    with suppress(OSError, ValueError):  # the loader of Hugging Face folders names the fault
        if "architecture" in (config := json.loads((folder / "config.json").read_bytes())):
            return dict(config)
    return {}


def _load_timm_folder(name: str, folder: Path, size: Size | None) -> Declared:
    if not (config := timm_folder_config(folder)):
        raise InputError(f"model.weights is {folder}, which has no config.json that names an architecture.")
    declared = config.get("pretrained_cfg", config) | {key: config.get(key) for key in _OF_THE_CLASSES}
    if size is None and "input_size" in declared:
        size = declared["input_size"][1], declared["input_size"][2]
    build = partial(build_published, name, size=size, arguments=config.get("model_args"))
    files = [folder / "model.safetensors", folder / "pytorch_model.bin"]
    weights = read_weights(next(filter(Path.is_file, files), files[0]))
    body: Any = _with_any_channels(build(1000), build, weights, folder)
    body.pretrained_cfg = body.pretrained_cfg | declared
    return replace(declared_by_timm(body), config=config.get("model_args"))


def declared_by_timm(body: Any) -> Declared:
    """Return the preprocessing, class names and licence that a timm network declares."""
    from timm import data

    config = data.resolve_model_data_config(body)
    crop = list(config["input_size"][1:])
    scaled = [math.floor(side / config["crop_pct"]) for side in crop]
    pipeline = Pipeline(
        transform=data.create_transform(**config),
        resizes=[scaled if config["crop_mode"] == "squash" else scaled[:1]],
        crop=crop,
        interpolation=config["interpolation"],
        mean=list(config["mean"]),
        std=list(config["std"]),
    )
    licence = body.pretrained_cfg.get("license") or UNSTATED_LICENCE
    return Declared(body, pipeline, *_classes(body.pretrained_cfg), licence=licence)


def _classes(config: dict[str, Any]) -> tuple[list[str], list[str]]:
    labels = config.get("label_names")
    if isinstance(labels, dict):
        labels = [labels[index] for index in sorted(labels, key=int)]
    if not labels:
        return imagenet_classes(config.get("num_classes") or 0)
    descriptions = config.get("label_descriptions") or {}
    return [str(descriptions.get(label, label)) for label in labels], [str(label) for label in labels]


def declared_by_torchvision(name: str, body: nn.Module) -> Declared:
    """Return the network with the preprocessing and class names of torchvision's weights of this name."""
    published = torchvision_weights(name)
    transform = published.transforms()
    transform.mean, transform.std = usual_normalisation(name, body)
    pipeline = Pipeline(
        transform=transform,
        resizes=[list(transform.resize_size)],
        crop=list(transform.crop_size) * 2,
        interpolation=transform.interpolation.value,
        mean=list(transform.mean),
        std=list(transform.std),
    )
    return Declared(body, pipeline, list(published.meta["categories"]), licence=published_licence(name))


def load_from_factory(factory: Factory, weights: Path | None, classes: int | None) -> Declared:
    """Load the user's network, built for `classes`, else for the number in the weights, else for None."""

    def build(count: int | None) -> nn.Module:
        return copy_custom(factory(count))

    if weights is None:
        body = build(classes)
    else:
        state = read_weights(weights)
        body = with_weights(build(classes) if classes else _any_size(build), build, state, weights)
    return declared_by_timm(body) if getattr(body, "pretrained_cfg", None) else Declared(body)


def _any_size(factory: Factory) -> nn.Module:
    """Build a network to compare the weights with, since a file does not say which tensors are the head."""
    try:
        return factory(2)
    except InputError:  # it loads weights of its own, which fix the number
        return factory(None)
