"""How far single pixels and thin lines stand out from their surroundings, as after a sparse attack."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from bater.features.summaries import Probe
from bater.features.transforms import repeat_edges
from bater.networks.ensemble import Ensemble

RESIDUALS = ("peak", "ridge", "top_hat", "isolated")
NAMES = [f"{tone}_{what}_{norm}" for norm in ("l2", "l4") for what in RESIDUALS for tone in ("light", "dark")]
# A root has no gradient at zero.
_LEAST = 1e-8


@dataclass(frozen=True)
class Impulses(Probe):
    """The L2 and L4 norms of four residuals of the image and of its negative, in the order of NAMES.

    Each residual is how far a pixel exceeds something, or 0. `peak`: all four of its neighbours. `ridge`:
    both neighbours along one axis. `top_hat`: the morphological opening by a 2 x 2 square, which removes what
    is thinner. `isolated`: the highest value of that opening within one pixel.
    """

    kind = "impulses"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        tones = torch.cat([images, -images], 1)
        edged = repeat_edges(repeat_edges(tones, before=True), before=False)
        down = torch.maximum(edged[..., :-2, 1:-1], edged[..., 2:, 1:-1])
        across = torch.maximum(edged[..., 1:-1, :-2], edged[..., 1:-1, 2:])
        eroded = _over_squares(torch.minimum, edged)
        opened = _over_squares(torch.maximum, eroded)
        nearby = repeat_edges(repeat_edges(opened, before=True), before=False)
        nearby = _over_squares(torch.maximum, _over_squares(torch.maximum, nearby))
        below = torch.stack([torch.maximum(down, across), torch.minimum(down, across), opened, nearby], 1)
        squares = (tones[:, None] - below).relu().square().reshape(len(images), 2 * len(RESIDUALS), -1)
        return torch.cat([(squares.sum(2) + _LEAST) ** 0.5, (squares.square().sum(2) + _LEAST) ** 0.25], 1)


def _over_squares(extreme: Callable[..., torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    """The minimum or maximum of each 2 x 2 square, which leaves one row and one column fewer."""
    rows = extreme(values[..., 1:, :], values[..., :-1, :])
    return extreme(rows[..., 1:], rows[..., :-1])
