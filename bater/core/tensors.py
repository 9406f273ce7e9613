"""Tensors in a plain layout: in memory, and by name on disk, as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save

from bater.core.errors import InputError
from bater.core.storage import parse_versioned, replacing, versioned


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    # Copies, because safetensors refuses tied weights. One metadata key, because their order is random.
    packed = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(packed, metadata={"bater": json.dumps(versioned({}))}))


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Read a safetensors file, ours or the user's."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        # Not memory-mapped: a loaded detector must outlive a change to its files.
        tensors = load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
    if "bater" in metadata:
        parse_versioned(metadata["bater"], path)
    return tensors


def row_major(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with row-major strides, which are copied only if need be.

    `contiguous` alone is not enough: it leaves an image of one channel with the strides of channels-last.
    """
    return tensor.contiguous().view(-1).view(tensor.shape)
