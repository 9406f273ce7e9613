"""A torchvision model, whose weights declare its preprocessing and its classes."""

from pathlib import Path

from torch import nn

from bater.networks.catalogue import Size, published_licence, torchvision_weights, usual_normalisation
from bater.training.served.declared import Declared, Pipeline
from bater.training.served.weights import load_published


def load_torchvision(name: str, weights: Path | None, size: Size | None) -> Declared:
    """Load torchvision/NAME[.WEIGHTS_NAME], with its published weights or those of a file."""
    return declared_by_torchvision(name, load_published(name, weights, size))


def declared_by_torchvision(name: str, body: nn.Module) -> Declared:
    """Return what torchvision declares about the published weights of this name."""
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
