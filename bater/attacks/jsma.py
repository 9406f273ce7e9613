"""A quick sparse attack, after the saliency map attack (JSMA) of Papernot et al., arXiv 1511.07528.

It gives the fit examples of sparse changes. The detector is judged on other sparse attacks.
"""

from collections.abc import Callable

import torch

from bater.attacks.ball import to_8_bits
from bater.attacks.gradients import gradient
from bater.models.margins import log_odds

_STEPS = 15
# Of an image's values, for each step.
_SHARE = 0.004
# Each image draws how far a value moves, and the log odds against its label at which it is left alone.
_REACH, _CONFIDENCE = (0.4, 1.0), (1.0, 21.0)


def jsma(
    model: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    """Return 8-bit attacked copies. Each step changes the few values that most lower the label's odds."""
    clean = images.flatten(1)
    attacked, waiting = clean.clone(), torch.arange(len(images), device=images.device)
    reach, confidence = (clean.new_empty(len(clean)).uniform_(*ends) for ends in (_REACH, _CONFIDENCE))
    for _ in range(_STEPS):
        with torch.enable_grad():
            point = attacked[waiting].view(-1, *images.shape[1:]).requires_grad_()
            against = -log_odds(model(point), labels[waiting])
            unfinished = against < confidence[waiting]
            slope, waiting = gradient(against, point).flatten(1)[unfinished], waiting[unfinished]
        if not len(waiting):
            break
        moved = (clean[waiting] + slope.sign() * reach[waiting, None]).clamp(0, 1)
        best = (slope * (moved - attacked[waiting])).topk(max(1, round(_SHARE * clean.shape[1]))).indices
        attacked[waiting] = attacked[waiting].scatter(1, best, moved.gather(1, best))
    return to_8_bits(attacked.view_as(images))
