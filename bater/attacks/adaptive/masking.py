"""A direct check for masked gradients: whether they predict what small changes really do."""

import torch
from torch.nn.functional import cosine_similarity

from bater.attacks.adaptive.judgement import Judgement
from bater.attacks.gradients import gradient
from bater.detectors.defended import DefendedClassifier

_DIRECTIONS = 16
_LEVEL = 1 / 255


@torch.no_grad()
def gradient_agreement(
    detector: DefendedClassifier, images: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    """For each image, the cosine between predicted and real changes under random steps of one grey level.

    It is the lower of the label's margin's and the score's. It is near 1 where the gradients are true, and
    near 0 where they are missing, shattered or made up.
    """

    def random_step() -> torch.Tensor:
        return _LEVEL * (2 * torch.randint_like(images, 2) - 1)

    def outputs(points: torch.Tensor) -> torch.Tensor:
        seen = Judgement(points, *detector.judge(points))
        return torch.stack([seen.margin(labels), seen.score])

    # An attack ends on a kink or a bound, where even a true gradient holds on one side only.
    centre = (images + random_step()).clamp(_LEVEL, 1 - _LEVEL)
    with torch.enable_grad():
        tracked = centre.clone().requires_grad_()
        slopes = torch.stack([gradient(each, tracked, retain_graph=True) for each in outputs(tracked)])
    predicted, real = [], []
    for _ in range(_DIRECTIONS):
        up, down = ((centre + sign * step).clamp(0, 1) for step in [random_step()] for sign in (1, -1))
        predicted.append((slopes * (up - down)).flatten(2).sum(2))
        real.append(outputs(up) - outputs(down))
    return (
        cosine_similarity(torch.stack(predicted), torch.stack(real), dim=0, eps=1e-20).nan_to_num(0).amin(0)
    )
