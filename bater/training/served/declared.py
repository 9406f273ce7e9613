"""What a library says about a model, in one form for all libraries."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import nn


@dataclass(frozen=True)
class Pipeline:
    """A library's own transform from an image to a normalised C x H x W tensor, and the values it declares.

    `resizes` holds each value that `Preprocessing.resize` may have, where the declaration leaves that open.
    """

    transform: Callable[[Image.Image], torch.Tensor]
    resizes: list[list[int]]
    crop: list[int]
    interpolation: str
    mean: list[float]
    std: list[float]


@dataclass(frozen=True)
class Declared:
    """A network with its weights loaded, and whatever its library declares about it.

    `names` are those of the published classes, which a fine-tuned network may no longer have. `ids` are
    their identifiers, if they have any.
    """

    body: nn.Module
    pipeline: Pipeline | None = None
    names: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    config: dict[str, Any] | None = None
    licence: str = ""
