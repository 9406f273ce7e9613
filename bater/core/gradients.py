"""Gradients with respect to a batch of images, each image on its own."""

import torch


def spread(values: torch.Tensor) -> torch.Tensor:
    """One value an image, shaped to multiply N x C x H x W."""
    return values.view(-1, 1, 1, 1)


def dot(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return spread((first * second).flatten(1).sum(1))


def unit(gradients: torch.Tensor) -> torch.Tensor:
    """Each image's gradient at length 1, or 0 if it has none."""
    # By the largest entry first, since the squares of a faint gradient would underflow.
    largest = spread(gradients.flatten(1).abs().amax(1))
    scaled = gradients / torch.where(largest > 0, largest, 1)
    return scaled / dot(scaled, scaled).sqrt().clamp(min=1)


def gradient(loss: torch.Tensor, images: torch.Tensor, again: bool = False) -> torch.Tensor:
    """Of each image's loss. A score made of counts has none, and a broken one must not spoil the image."""
    if not loss.requires_grad:
        return torch.zeros_like(images)
    (found,) = torch.autograd.grad(loss.sum(), images, retain_graph=again, materialize_grads=True)
    return found.nan_to_num(0, 0, 0)
