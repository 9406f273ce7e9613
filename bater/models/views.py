"""Random views of images: a crop that is turned, perhaps mirrored, and scaled back to the full size."""

import math

import torch
from torch.nn.functional import affine_grid, grid_sample

# The uniform random numbers that make one view.
VIEW_DRAWS = 5


def random_views(
    images: torch.Tensor, draws: torch.Tensor, sides: tuple[float, float], degrees: float
) -> torch.Tensor:
    """Return a view of each image, made from its row of `draws`, N x VIEW_DRAWS, which lie in [0, 1).

    The crop's side is a share of the image's between `sides`, and it turns by up to `degrees` either way.
    """
    size, turn, across, down, mirror = draws.unbind(1)
    side = sides[0] + (sides[1] - sides[0]) * size
    angle, sign = math.radians(degrees) * (2 * turn - 1), (mirror < 0.5).to(images.dtype) * 2 - 1
    cos, sin, aspect = side * angle.cos(), side * angle.sin(), images.shape[2] / images.shape[3]
    rows = (
        torch.stack([sign * cos, -sin * aspect, (1 - side) * (2 * across - 1)], 1),
        torch.stack([sign * sin / aspect, cos, (1 - side) * (2 * down - 1)], 1),
    )
    with torch.autocast(images.device.type, enabled=False):  # bfloat16 cannot place a pixel
        grid = affine_grid(torch.stack(rows, 1), images.shape, align_corners=False)  # type: ignore[arg-type]
        return grid_sample(images, grid, padding_mode="reflection", align_corners=False)
