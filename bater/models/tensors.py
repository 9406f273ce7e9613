"""Reading and writing safetensors files, and converting images to the tensors that networks take."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save

from bater.core.errors import InputError
from bater.core.storage import parse_versioned, replacing, versioned
from bater.runtime.arrays import check_range

Images = torch.Tensor | np.ndarray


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
    """Return the same values with row-major strides. They are copied only if need be.

    `contiguous` alone is not enough: it leaves an image of one channel with the strides of channels-last.
    """
    return tensor.contiguous().view(-1).view(tensor.shape)


def to_unit_range(images: Images, device: torch.device) -> torch.Tensor:
    """Convert uint8, or floats in [0, 1], to float32 on the device. Gradients pass through."""
    if isinstance(images, np.ndarray):
        images = torch.from_numpy(
            np.array(images, np.uint8 if images.dtype == np.uint8 else np.float32, order="C")
        )
    if images.dtype == torch.uint8:
        return images.to(device).float() / 255
    images = images.to(device, torch.float32)
    if images.numel():
        check_range(*(float(bound) for bound in images.detach().aminmax()))
    return images
