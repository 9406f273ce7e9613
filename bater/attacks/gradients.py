"""Helpers for attacks on a batch: gradients with respect to the pixels, and state with a row an image."""

import copy
from collections.abc import Callable
from typing import Self

import torch

# From images to one value an image.
Objective = Callable[[torch.Tensor], torch.Tensor]


class PerImage:
    """A base class for state in which each tensor or PerImage attribute has one row for each image."""

    def only(self, rows: torch.Tensor) -> Self:
        """Return a copy that holds only the given rows of the batch."""
        kept = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, torch.Tensor):
                setattr(kept, name, value[rows])
            elif isinstance(value, PerImage):
                setattr(kept, name, value.only(rows))
        return kept


def per_image(values: torch.Tensor) -> torch.Tensor:
    """Reshape N values to N x 1 x 1 x 1, so that they broadcast over a batch of images."""
    return values.view(-1, 1, 1, 1)


def dot(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Compute the inner product of each pair of images, as N x 1 x 1 x 1."""
    return per_image((first * second).flatten(1).sum(1))


def unit(gradients: torch.Tensor) -> torch.Tensor:
    """Scale each image's gradient to an L2 length of 1. A zero gradient stays zero."""
    # By the largest entry first, since the squares of a faint gradient would underflow.
    largest = per_image(gradients.flatten(1).abs().amax(1))
    scaled = gradients / torch.where(largest > 0, largest, 1)
    return scaled / dot(scaled, scaled).sqrt().clamp(min=1)


def gradient(loss: torch.Tensor, images: torch.Tensor, retain_graph: bool = False) -> torch.Tensor:
    """Compute the gradient of each image's loss with respect to its pixels.

    It is zero for a loss that has none, such as a count, and in place of NaN or infinite entries.
    """
    if not loss.requires_grad:
        return torch.zeros_like(images)
    (found,) = torch.autograd.grad(loss.sum(), images, retain_graph=retain_graph, materialize_grads=True)
    return found.nan_to_num(0, 0, 0)


def gradient_at(objective: Objective, images: torch.Tensor) -> torch.Tensor:
    """Compute the gradient of `objective` at the images, even if the caller has switched gradients off."""
    with torch.enable_grad():
        images = images.detach().requires_grad_().view_as(images)  # the FLOP counter cannot follow a leaf
        return gradient(objective(images), images)
