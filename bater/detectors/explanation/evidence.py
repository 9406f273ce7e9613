"""Where in an image the evidence for its score lies."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

# These were tuned on attacks confined to a patch, at 28 and at 224 pixels a side.
_DETAIL_DEVIATION = 0.7
_STEPS = 4
_POOLING_FACTOR, _POOLING_POWER = 0.32, 0.7


def without_detail(image: np.ndarray) -> np.ndarray:
    """A C x H x W image less its finest detail. Filtering twice spares the edges of real objects."""
    detail = image
    for _ in range(2):
        detail = detail - gaussian_filter(detail, _DETAIL_DEVIATION, mode="nearest", axes=(1, 2))
    return (image - detail).clip(0, 1)


def evidence_map(
    score: Callable[[torch.Tensor], torch.Tensor], image: np.ndarray, device: torch.device | str = "cpu"
) -> np.ndarray:
    """H x W values from 0 to 1, highest where the fine detail of a C x H x W image raises its score most.

    They are integrated gradients (Sundararajan et al., arXiv 1703.01365) from `without_detail` to the image.
    A photo's own detail pushes the score both ways and an attack's one way, so they are pooled with their
    signs, and then weighted by the amount of detail nearby.
    """
    detail = image - without_detail(image)
    with torch.inference_mode(False), torch.enable_grad():
        path = torch.from_numpy(np.stack([image - detail * step / _STEPS for step in range(_STEPS)])).to(
            device
        )
        total = score(path.requires_grad_()).sum()
        if not total.requires_grad:  # a user's method may have no gradient
            return np.zeros(image.shape[1:], image.dtype)
        (gradients,) = torch.autograd.grad(total, path)
    deviation = _POOLING_FACTOR * min(image.shape[1:]) ** _POOLING_POWER
    raised, amount = (
        gaussian_filter(values.sum(0), deviation, mode="constant")
        for values in (gradients.cpu().numpy().mean(0) * detail, np.abs(detail))
    )
    evidence = raised.clip(min=0) * amount
    return evidence / evidence.max() if 0 < evidence.max() < np.inf else np.zeros_like(evidence)
