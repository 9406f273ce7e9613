"""The `Quantiles` summary without NumPy, and without sorting a large layer."""

from dataclasses import dataclass

import torch

from bater.features.quantiles import block_means
from bater.features.summaries import Projections, Quantiles

FEWEST_BINS = 1024
# A large layer gets more bins, as long as they cost little beside its values.
_VALUES_PER_BIN, _BINS_PER_BLOCK = 8, 8
# Up to this many values, a sort is as fast as a histogram.
MOST_SORTED = 1024


@dataclass(frozen=True)
class TraceableQuantiles(Quantiles):
    """`Quantiles` from operations that ONNX has. Its only sort, TopK, is far slower than NumPy's."""

    def __call__(self, outputs: torch.Tensor, projections: Projections) -> torch.Tensor:
        values = self.values(outputs, projections)
        if self.blocks and values.shape[1] > max(self.blocks, MOST_SORTED):
            return binned_block_means(values, self.blocks)
        return block_means(values.sort(1).values, self.blocks)


def binned_block_means(values: torch.Tensor, blocks: int) -> torch.Tensor:
    """`block_means` of the sorted rows, from the count and the sum of the values in each of many equal bins.

    A bin that lies within one block adds its exact sum to it. One that holds a boundary between blocks is
    shared as if its values were equal. So no mean is off by more than the width of a bin.
    """
    rows, length = values.shape
    bins = max(FEWEST_BINS, _BINS_PER_BLOCK * blocks, length // _VALUES_PER_BIN)
    low, high = values.amin(1, keepdim=True), values.amax(1, keepdim=True)
    width = ((high - low) / (bins - 1)).clamp(min=torch.finfo(values.dtype).tiny)
    places = (values - low) * (1 / width)
    numbers = _indices(places, bins)
    # A scatter is slow, so one serves for both: each value adds a unit that exceeds any sum of fractions.
    unit = float(2 ** length.bit_length())
    added = (places - places.floor()).double() + unit
    both = torch.zeros(rows, bins, dtype=torch.float64).scatter_add(1, numbers, added)
    counts = (both / unit).floor()
    sums = both + counts * (torch.arange(bins, dtype=torch.float64) - unit)
    ranks, integrals = counts.cumsum(1), sums.cumsum(1)

    # The bin that holds the end of block k comes after all those that end before it.
    last_block = _indices(ranks * blocks / length, blocks + 1)
    ending = values.new_zeros(rows, blocks + 1).scatter_add(1, last_block, values.new_ones(rows, bins))
    holding = _indices(ending.cumsum(1)[:, :blocks], bins).long()
    ends = torch.arange(1, blocks + 1, dtype=torch.float64) * length / blocks
    rank, integral, total, count = (each.gather(1, holding) for each in (ranks, integrals, sums, counts))
    to_ends = integral - (rank - ends) * total / count
    means = to_ends.diff(dim=1, prepend=to_ends.new_zeros(rows, 1)) * blocks / length
    return low + width * means.to(values.dtype)


def _indices(places: torch.Tensor, size: int) -> torch.Tensor:
    """The places rounded down. A NaN gets some index within `size`, and still spoils the sums."""
    return places.int().clamp(0, size - 1)
