"""Rounding attacked images to the 8 bits that an image file holds."""

import numpy as np
import torch


def to_8_bits(images: torch.Tensor) -> torch.Tensor:
    """Pixels in [0, 1], each moved to the nearest multiple of 1/255."""
    return (images * 255).round() / 255


def through_8_bits(images: torch.Tensor) -> torch.Tensor:
    """The value of `to_8_bits`, with a straight-through gradient."""
    return to_8_bits(images.detach()) + (images - images.detach())


def as_stored(images: torch.Tensor, round_to_8_bits: bool) -> np.ndarray:
    """Pixels in [0, 1] as an array of `stored_dtype`."""
    return ((images * 255).round().byte() if round_to_8_bits else images).cpu().numpy()


def stored_dtype(round_to_8_bits: bool) -> str:
    return "uint8" if round_to_8_bits else "float32"
