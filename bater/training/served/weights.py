"""Putting published weights or the user's file into a network, for however many classes they have."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch import nn

from bater.core.tensors import read_tensors
from bater.networks.catalogue import build_published, is_inception, published_weights
from bater.networks.classifier import load_weights
from bater.training.start import require_safetensors, without_wrapper_prefixes

_AUXILIARY_HEAD = re.compile(r"(^|\.)(aux[12]|AuxLogits)\.")


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """The tensors of the user's safetensors file."""
    require_safetensors(path)
    return read_tensors(path)


def implied_classes(body: nn.Module, weights: Mapping[str, torch.Tensor]) -> int | None:
    """The number of classes of the weights if their head is of another size than the network's, else None."""
    for name, own in reversed(body.state_dict().items()):
        given = weights.get(name, own)
        if given.shape != own.shape and given.ndim == own.ndim and given.shape[1:] == own.shape[1:]:
            return len(given)
    return None


def with_weights(
    body: nn.Module, build: Callable[[int], nn.Module], weights: dict[str, torch.Tensor], origin: object
) -> nn.Module:
    """The network holding the weights. If they have another number of classes, `build` makes it anew."""
    weights = without_wrapper_prefixes(weights, body)
    if (classes := implied_classes(body, weights)) is not None:
        body = build(classes)
    load_weights(body.cpu().float(), weights, origin)
    return body


def load_published(name: str, path: Path | None) -> nn.Module:
    """A timm or torchvision network with the file's weights, or else its published ones."""
    build = partial(build_published, name, served=True)
    body = build(1000)  # first, so that a wrong name is reported as one and not as a failed download
    weights = published_weights(name) if path is None else read_weights(path)
    if is_inception(name):
        weights = {key: value for key, value in weights.items() if not _AUXILIARY_HEAD.search(key)}
    return with_weights(body, build, weights, path or name)
