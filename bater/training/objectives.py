"""The augmentation of a training batch, and the loss on it.

Each of `OBJECTIVES` takes log p(label | x', weights) for perturbed copies x', as copies x N, and returns one
value for each image. TRADES and CCAT need whole distributions, and are losses.
"""

import math

import torch
from torch.nn.functional import cross_entropy, kl_div, one_hot, pad

# How sharply CCAT's target falls to the uniform distribution. It is the paper's rho.
_CCAT_POWER = 10


def augment(images: torch.Tensor, shift: int, flip: bool) -> torch.Tensor:
    """Move each image by up to `shift` pixels each way, repeating its edge, and mirror half if `flip`."""
    if not shift and not flip:
        return images
    count, _, height, width = images.shape
    device = images.device
    offsets = torch.randint(2 * shift + 1, (2, count, 1), device=device)
    rows = offsets[0] + torch.arange(height, device=device)
    columns = offsets[1] + torch.arange(width, device=device)
    if flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    padded = pad(images, (shift,) * 4, mode="replicate")
    each = torch.arange(count, device=device).view(-1, 1, 1)
    return padded[each, :, rows[:, :, None], columns[:, None, :]].movedim(-1, 1).contiguous()


def channel_likelihood(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """Compute the log of the label's mean likelihood over an image's perturbed copies.

    It is a true likelihood if the threat model does not see the label.
    """
    return log_likelihoods.logsumexp(0) - math.log(len(log_likelihoods))


def surrogate(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """Compute the label's mean log likelihood over an image's perturbed copies, the usual objective.

    It gives a generalised posterior.
    By Jensen's inequality it is a lower bound on `channel_likelihood`.
    """
    return log_likelihoods.mean(0)


def trades(clean: torch.Tensor, received: torch.Tensor, labels: torch.Tensor, beta: float) -> torch.Tensor:
    """Compute the TRADES loss (Zhang et al. 2019) from logits: clean NLL + beta x KL(clean || received)."""
    divergence = kl_div(received.log_softmax(1), clean.log_softmax(1), reduction="batchmean", log_target=True)
    return cross_entropy(clean, labels) + beta * divergence


def ccat(logits: torch.Tensor, labels: torch.Tensor, used: torch.Tensor) -> torch.Tensor:
    """Compute the loss of confidence-calibrated adversarial training (Stutz et al. 2020).

    `used` is the share of the budget by which each image was moved. The target is the label at 0, and soon
    becomes uniform, so that an attacked image can be rejected for its low confidence.
    """
    classes = logits.shape[1]
    kept = (1 - used.clamp(max=1))[:, None] ** _CCAT_POWER
    return cross_entropy(logits, kept * one_hot(labels, classes) + (1 - kept) / classes)


OBJECTIVES = {"channel_likelihood": channel_likelihood, "surrogate": surrogate}
