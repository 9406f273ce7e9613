"""What a published model declares of itself: its preprocessing and its class names."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from bater.core.errors import InputError


@dataclass(frozen=True)
class Pipeline:
    """Holds a library's transform from an image to a normalised C x H x W tensor, and its declared values.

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
    """Holds a network with its weights loaded, and whatever its library declares about it.

    `names` are those of the published classes, which a fine-tuned network may no longer have. `ids` are
    their identifiers, if they have any. `no_gradient` says why an ONNX model has none.
    """

    body: nn.Module
    pipeline: Pipeline | None = None
    names: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    config: dict[str, Any] | None = None
    licence: str = ""
    is_multi_label: bool = False
    no_gradient: str = ""


def read_class_names(path: Path) -> list[str]:
    """Read the class names from a text file with one a line, in the order of the network's outputs."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"served.class_names is {path}, which cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"served.class_names is {path}, which is not UTF-8 text. Save it as UTF-8."
        ) from None
    names = [line.strip() for line in text.strip().splitlines()] or [""]
    if "" in names:
        raise InputError(
            f"served.class_names is {path}, in which name {names.index('') + 1} is blank. "
            "Write one name a line, in the order of the network's outputs."
        )
    return names


def imagenet_classes(count: int) -> tuple[list[str], list[str]]:
    """Return the names and WordNet ids of the ImageNet subset with this many classes, or two empty lists."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": count})
    if subset is None:
        return [], []
    info = ImageNetInfo(subset)
    return list(info.label_descriptions()), list(info.label_names())


def aliases_of(names: list[str], ids: list[str]) -> list[list[str]]:
    """Return each class's identifier and synonyms. ImageNet's classes get WordNet's in any library."""
    known = [[*ids[index : index + 1], *_synonyms(name)] for index, name in enumerate(names)]
    imagenet = [
        [id_, name, *_synonyms(name)] for name, id_ in zip(*imagenet_classes(len(names)), strict=True)
    ]
    shared = sum(bool(set(own) & set(other)) for own, other in zip(known, imagenet, strict=False))
    if shared >= 0.9 * len(names):  # libraries reword a few, such as "crane bird"
        known = [own + other for own, other in zip(known, imagenet, strict=True)]
    return [
        [alias for alias in dict.fromkeys(aliases) if alias != name]
        for name, aliases in zip(names, known, strict=True)
    ]


def _synonyms(name: str) -> list[str]:
    """Split a class name such as "n01440764 tench, Tinca tinca" into its parts."""
    return [part.strip() for part in re.split(r",|(?<=^n\d{8})\s", name) if part.strip()]
