"""What other networks make of an image: the Bayesian passes on transformed copies, and a second network."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle

import torch
from torch.nn.functional import interpolate

from bater.core.precision import repeatable_kernels
from bater.features.summaries import Probe
from bater.features.transforms import shift, shrink, smooth
from bater.networks.ensemble import Ensemble

# Pass i applies transform i. Each keeps the size, which some networks insist on.
PASS_TRANSFORMS: list[Callable[[torch.Tensor], torch.Tensor]] = [
    lambda images: images.flip(3),
    lambda images: shift(shift(images)),
    smooth,
    shrink,
]


@dataclass(frozen=True)
class TransformedPasses(Probe):
    """The logits of each pass on its own transformed copy, as passes x classes values an image."""

    kind = "passes"
    runs_passes = True

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        with repeatable_kernels(images.device):
            pairs = zip(ensemble.passes, cycle(PASS_TRANSFORMS))
            return torch.cat([member(transform(images)) for member, transform in pairs], 1)


@dataclass(frozen=True)
class SecondLogits(Probe):
    """The second network's logits. Where there is no such network, a single zero an image."""

    kind = "second"
    runs_passes = True

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        if (second := ensemble.second) is None:
            return images.new_zeros(len(images), 1)
        with repeatable_kernels(images.device):
            return second(at_size(images, second.spec.shape))


def at_size(images: torch.Tensor, shape: tuple[int, int, int]) -> torch.Tensor:
    """The images at the height and width of `shape`."""
    if images.shape[2:] == shape[1:]:
        return images
    return interpolate(images, shape[1:], mode="bilinear", antialias=True)
