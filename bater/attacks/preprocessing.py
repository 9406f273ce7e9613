"""A served model's preprocessing with a gradient, so that an attack can work on the original photo."""

from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import nn

from bater.attacks.rounding import as_stored
from bater.data.arrays import to_unit_range
from bater.data.originals import served_pixels
from bater.data.preprocess import crop_window, resampling, resized_size
from bater.settings.served import Preprocessing


class DifferentiablePreprocessing(nn.Module):
    """From photos of one size, N x C x H x W in [0, 1], to the model's input.

    The value is exactly what the model gets when the photos are saved in 8 bits and served. The gradient is
    that of `linear`, which leaves out the rounding.
    """

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        files = as_stored(photos.detach().clamp(0, 1), round_to_8_bits=True)
        exact = to_unit_range(served_pixels(files, self.preprocessing), photos.device)
        if not photos.requires_grad:
            return exact
        smooth = self.linear(photos)
        return exact + (smooth - smooth.detach())

    def linear(self, photos: torch.Tensor) -> torch.Tensor:
        """The resize and the crop as two matrix products, with Pillow's own weights."""
        old = photos.shape[2], photos.shape[3]
        new, method = resized_size(*old, self.preprocessing), resampling(self.preprocessing)
        rows, columns = (
            photos.new_tensor(_resize_matrix(before, after, method)[kept])
            for before, after, kept in zip(old, new, crop_window(*new, self.preprocessing), strict=True)
        )
        return rows @ photos @ columns.T


@lru_cache(maxsize=4)
def _resize_matrix(before: int, after: int, method: Image.Resampling) -> np.ndarray:
    """The after x before matrix that resizes one axis. It is what Pillow makes of the identity matrix."""
    return np.array(Image.fromarray(np.eye(before, dtype=np.float32)).resize((before, after), method))


def behind_preprocessing(model: nn.Module, preprocessing: Preprocessing | None) -> nn.Module:
    """The model as an attacker meets it: a served one takes original photos."""
    if preprocessing is None:
        return model
    return nn.Sequential(DifferentiablePreprocessing(preprocessing), model).eval()


def resized_like(images: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Images at the height and width of `like`, for an attack that starts from another image."""
    if images.shape[2:] == like.shape[2:]:
        return images
    return nn.functional.interpolate(images, like.shape[2:], mode="bilinear", antialias=True).clamp(0, 1)
