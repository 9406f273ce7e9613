"""Counting a classifier's answers on noisy copies of each image."""

import torch

from bater.networks.ensemble import Ensemble


@torch.no_grad()
def count_votes(
    classifier: Ensemble, images: torch.Tensor, noise: float, copies: int, generator: torch.Generator
) -> torch.Tensor:
    """How many of each image's copies get each class, N x classes.

    A copy is clip(image + N(0, noise^2)). `generator` is a CPU one, so a seed means the same on any device.
    """
    votes = torch.zeros(len(images), len(classifier.spec.classes), dtype=torch.int64, device=images.device)
    total, size = len(images) * copies, classifier.batch_size([])
    for start in range(0, total, size):
        rows = torch.arange(start, min(start + size, total), device=images.device) // copies
        drawn = torch.randn(len(rows), *images.shape[1:], generator=generator).to(images.device)
        answers = classifier((images[rows] + noise * drawn).clamp(0, 1)).argmax(1)
        votes.index_put_((rows, answers), torch.ones_like(rows), accumulate=True)
    return votes
