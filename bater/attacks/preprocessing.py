"""A differentiable copy of a model's resize and crop, so that an attack can work on the original image."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import embedding_bag, interpolate, pad

from bater.data.originals import preprocess_photos
from bater.runtime.filters import resize_array
from bater.runtime.preprocess import crop_window, resized_size
from bater.settings.served import Preprocessing

# Both libraries resize 8-bit images in fixed point. PyTorch takes fewer bits, so that a weight fits in int16.
_PILLOW_BITS, _INT16_BITS = 22, 15
_BLOCK = 256


class DifferentiablePreprocessing(nn.Module):
    """Resizes and crops photos of one size, N x C x H x W in [0, 1], to the model's input.

    It repeats the library's weights and rounding, so the result is what the model gets from the photos' 8-bit
    files. The gradient leaves out the rounding. With no `preprocessing` it is the identity.
    """

    def __init__(self, preprocessing: Preprocessing | None) -> None:
        super().__init__()
        self.preprocessing = preprocessing

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        if (steps := self.preprocessing) is None:
            return photos
        old = photos.shape[2], photos.shape[3]
        new = resized_size(*old, steps)
        window = crop_window(*new, steps)
        levels = photos
        for axis, places, weights in _filters(old, new, steps.interpolation, steps.backend, photos.device):
            # Float64 holds the fixed-point sums exactly. Rounding through `detach` keeps the gradient.
            lines = levels.movedim(2 + axis, 0).to(
                torch.float64, copy=True, memory_format=torch.contiguous_format
            )
            if levels is photos:
                lines.detach().mul_(255).round_().clamp_(0, 255)
            kept = slice(None) if steps.letterbox else window[axis]
            sums = embedding_bag(places[kept], lines.flatten(1), mode="sum", per_sample_weights=weights[kept])
            sums.detach().add_(0.5).floor_().clamp_(0, 255)
            levels = sums.unflatten(1, lines.shape[1:]).movedim(0, 2 + axis)
        inputs = levels.to(photos.dtype, copy=True, memory_format=torch.contiguous_format)
        if steps.letterbox:
            (rows, columns), (height, width) = window, steps.crop
            inputs = pad(inputs, (columns.start, width - columns.stop, rows.start, height - rows.stop))
        if steps.letterbox or not steps.has_pillows_filter:  # these round otherwise, so they give the value
            files = (photos.detach() * 255).round().clamp(0, 255).byte().cpu().numpy()
            inputs.detach().copy_(torch.from_numpy(preprocess_photos(files, steps)))
        inputs.detach().div_(255)
        return inputs


@lru_cache(maxsize=4)
def _filters(
    old: tuple[int, int], new: tuple[int, int], name: str, backend: str, device: torch.device
) -> list[tuple[int, torch.Tensor, torch.Tensor]]:
    """Return each axis, in the order of resizing, with the input places and weights of each output pixel."""
    filters, method = [], Image.Resampling.__members__.get(name.upper())
    for axis in (
        (1, 0) if method is None or backend == "torch" or _width_comes_first(old, new, method) else (0, 1)
    ):
        if method is None:
            weights = _of_identity(
                old[axis],
                lambda block, side=new[axis]: resize_array(block[None].astype("f4"), side, _BLOCK, name)[0],
            )
        else:
            weights = _resize_matrix(old[axis], new[axis], method, backend)
        places = weights.abs().topk(int(weights.count_nonzero(1).max())).indices
        filters.append((axis, places.to(device), weights.gather(1, places).to(device)))
    return filters


def _width_comes_first(old: tuple[int, int], new: tuple[int, int], method: Image.Resampling) -> bool:
    """Test on noise whether Pillow resizes the width first, which depends on its version and the sizes."""
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=old, dtype=np.uint8))
    return noise.resize(new[::-1], method) == noise.resize((new[1], old[0]), method).resize(new[::-1], method)


def _of_identity(before: int, resize: Callable[..., Any]) -> torch.Tensor:
    """Return the after x before matrix that resizes one axis, found by resizing an identity matrix."""
    # A block of columns at a time, since a panorama's whole identity matrix takes gigabytes.
    blocks = (np.eye(before, _BLOCK, -start, np.int32) for start in range(0, before, _BLOCK))
    return torch.from_numpy(np.hstack([resize(block) for block in blocks])[:, :before]).double()


def _resize_matrix(before: int, after: int, method: Image.Resampling, backend: str) -> torch.Tensor:
    """Return the matrix of one of Pillow's filters, with its weights rounded as the backend rounds them."""

    def with_bits(bits: int) -> torch.Tensor:
        whole = _of_identity(
            before, lambda block: Image.fromarray(block << bits).resize((_BLOCK, after), method)
        )
        return whole / (1 << bits)

    if backend == "pillow":
        return with_bits(_PILLOW_BITS)
    if method == Image.Resampling.NEAREST:  # the two break ties differently
        places = torch.arange(before, dtype=torch.float32)
        return (places == interpolate(places[None, None], after, mode="nearest-exact")[0].T).double()
    _, exponent = math.frexp(float(with_bits(_PILLOW_BITS).max()))
    return with_bits(min(_PILLOW_BITS, _INT16_BITS - exponent))


def behind_preprocessing(model: nn.Module, preprocessing: Preprocessing | None) -> nn.Module:
    """Return the model with its differentiable preprocessing in front, so that it takes original images."""
    return nn.Sequential(DifferentiablePreprocessing(preprocessing), model).eval()


def resized_like(images: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Resize images to the height and width of `like`, for an attack that starts from another image."""
    if images.shape[2:] == like.shape[2:]:
        return images
    return interpolate(images, like.shape[2:], mode="bilinear", antialias=True).clamp(0, 1)
