"""The signal `impulses`: how far single pixels and thin lines stand out, as they do after a sparse attack."""

from collections.abc import Callable, Iterator

import torch

from bater.signals.signal import Feature, Sample, Signal, Summary
from bater.signals.transforms import repeat_edges

RESIDUALS = ("peak", "ridge", "top_hat", "isolated")
NAMES = [f"{tone}_{what}_{norm}" for norm in ("l2", "l4") for what in RESIDUALS for tone in ("light", "dark")]
# A root has no gradient at zero.
_LEAST = 1e-8


class Impulses(Signal):
    """Computes the L2 and L4 norms of four residuals of the image and of its negative.

    Each residual is how far a pixel exceeds something, or 0. `peak`: all four of its neighbours. `ridge`:
    both neighbours along one axis. `top_hat`: the morphological opening by a 2 x 2 square, which removes what
    is thinner. `isolated`: the highest value of that opening within one pixel.
    """

    title = "isolated pixels and thin lines"
    reads_only_pixels = True

    def summaries(self) -> dict[str, Summary]:
        return {"/impulses": lambda batch: impulse_norms(batch.images)}

    def features(self, sample: Sample) -> Iterator[Feature]:
        for name, values in zip(NAMES, sample.summaries["/impulses"].unbind(1), strict=True):
            yield Feature(f"impulse_{name}", values)


def impulse_norms(images: torch.Tensor) -> torch.Tensor:
    """Compute the norms of each image's residuals, in the order of NAMES."""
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
    """Take the minimum or maximum of each 2 x 2 square, which leaves one row and one column fewer."""
    rows = extreme(values[..., 1:, :], values[..., :-1, :])
    return extreme(rows[..., 1:], rows[..., :-1])


SIGNAL = Impulses
