"""What the network makes of slightly changed copies of an image. Every change is differentiable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn.functional import interpolate, pad

from bater.core.devices import repeatable_kernels
from bater.features.summaries import Probe
from bater.networks.ensemble import Ensemble

_CONTRAST = 2.5
_SHRUNK = 7 / 8
_FEW_IMAGES = 16


def contrast(images: torch.Tensor) -> torch.Tensor:
    """Pushes values away from mid-grey, which wipes faint marks off black and off white."""
    return ((images - 0.5) * _CONTRAST + 0.5).clamp(0, 1)


def shift(images: torch.Tensor) -> torch.Tensor:
    """One pixel down and to the right."""
    return _edged(images[..., :-1, :-1], before=True)


def smooth(images: torch.Tensor) -> torch.Tensor:
    """The mean of each 2 x 2 square, which also moves the image half a pixel up and to the left."""
    edged = _edged(images, before=False)
    rows = edged[..., 1:, :] + edged[..., :-1, :]
    return (rows[..., 1:] + rows[..., :-1]) / 4


def shrink(images: torch.Tensor) -> torch.Tensor:
    """An eighth smaller, about the centre."""
    rows, columns = (_shrinking(side).to(images) for side in images.shape[2:])
    return (rows @ images @ columns.T).clamp(0, 1)


def _edged(images: torch.Tensor, before: bool) -> torch.Tensor:
    """With its first, or last, row and column repeated. PyTorch's own padding has no repeatable gradient."""
    for axis in (2, 3):
        edge = images.narrow(axis, 0 if before else -1, 1)
        images = torch.cat([edge, images] if before else [images, edge], axis)
    return images


@cache
def _shrinking(side: int) -> torch.Tensor:
    """Bicubic resampling along one axis, as a matrix. The edge fills the border."""
    inner = round(side * _SHRUNK)
    with torch.inference_mode(False):  # it is cached, and a later call may need gradients
        matrix = interpolate(torch.eye(side)[None, None], (inner, side), mode="bicubic")
        return pad(matrix, (0, 0, (side - inner) // 2, (side - inner + 1) // 2), mode="replicate")[0, 0]


TRANSFORMS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "contrast": contrast,
    "shift": shift,
    "smooth": smooth,
    "shrink": shrink,
}


@dataclass(frozen=True)
class TransformLogits(Probe):
    """The first pass's logits for the image itself, and then for each of TRANSFORMS."""

    kind = "views"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        views = torch.cat([view(images) for view in TRANSFORMS.values()])
        with repeatable_kernels(images.device):
            # A few images go through with all their views at once, since each call has a fixed cost.
            viewed = [ensemble.passes[0](part) for part in views.split(max(len(images), _FEW_IMAGES))]
        return torch.cat([logits[0], *torch.cat(viewed).split(len(images))], 1)
