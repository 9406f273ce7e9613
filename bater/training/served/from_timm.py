"""A timm model, which declares its preprocessing and its classes in `pretrained_cfg`."""

import math
from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.networks.catalogue import UNSTATED_LICENCE, Size, timm_config
from bater.training.served.declared import Declared, Pipeline
from bater.training.served.names import imagenet_classes
from bater.training.served.weights import load_published


def load_timm(name: str, weights: Path | None, size: Size | None) -> Declared:
    """Load timm/NAME[.TAG], with its published weights or those of a file."""
    if weights is None and not timm_config(name).num_classes:
        raise InputError(
            f"model.name is {name!r}, whose published weights extract features and have no classes. "
            "Set model.weights to the safetensors file of your fine-tuned model."
        )
    return declared_by_timm(load_published(name, weights, size))


def declared_by_timm(body: Any) -> Declared:
    """What a timm network declares about itself."""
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
        return imagenet_classes(config.get("num_classes", 0))
    descriptions = config.get("label_descriptions") or {}
    return [str(descriptions.get(label, label)) for label in labels], [str(label) for label in labels]
