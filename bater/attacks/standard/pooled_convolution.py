"""The gradient through a convolution and its 2 x 2 pooling, from each square's maximum, its winner.

A square's gradient is a weighted sum of filters, each moved to its winner's corner: a table look-up. The
squares' patches overlap by whole cells of 2 x 2 pixels, so adding them up is a second look-up.
"""

from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch.nn import functional

# Adding a shorter patch costs less than finding out that its weight is zero.
_SHORTEST_SKIPPED_PATCH = 256


def pooled_convolution_gradient(
    gradients: torch.Tensor, places: torch.Tensor, weight: torch.Tensor, height: int, width: int
) -> torch.Tensor:
    """The gradient of the convolution's input, N x C x `height` x `width`, from that of the pooled output.

    The filters are square with an odd side, and `places` are the indices that `max_pool2d` returned.
    """
    count, filters, rows, columns = gradients.shape
    _, channels, side, _ = weight.shape
    line, reach = width - side + 1, (side + 1) // 2
    winners = places.movedim(1, 3) + _shifts(filters, rows, columns, line)
    patches = _weighted_sums(_table(weight, line), winners.reshape(-1, filters), gradients.movedim(1, 3))

    parts, starts = _overlaps(rows, columns, reach)
    firsts = torch.arange(count, dtype=torch.int32)[:, None] * len(parts)
    cells = functional.embedding_bag(
        (firsts + parts).flatten(), patches.view(-1, 4 * channels), (firsts + starts).flatten(), mode="sum"
    )
    cells = cells.view(count, rows + reach - 1, columns + reach - 1, 2, 2 * channels)
    pixels = cells.transpose(2, 3).reshape(count, 2 * cells.shape[1], -1, channels).movedim(3, 1)
    if pixels.shape[2:] == (height, width):
        return pixels
    # Pooling leaves out an odd last row or column.
    return functional.pad(pixels, [0, width - pixels.shape[3], 0, height - pixels.shape[2]])


def _table(weight: torch.Tensor, line: int) -> torch.Tensor:
    """Each filter's patch, cell by cell, by the winner's distance from its square's first place."""
    filters, channels, side, _ = weight.shape
    reach = (side + 1) // 2
    framed = functional.pad(weight.movedim(1, 3), [0, 0, 1, 1, 1, 1])
    table = weight.new_empty(filters, line + 2, reach, reach, 2, 2 * channels)  # no other row is read
    for down, across in product(range(2), repeat=2):
        moved = framed[:, 1 - down : side + 2 - down, 1 - across : side + 2 - across]
        table[:, down * line + across] = moved.reshape(filters, reach, 2, reach, -1).transpose(2, 3)
    return table.view(filters * (line + 2), -1)


def _weighted_sums(table: torch.Tensor, winners: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    """For each row of `winners`, the sum of those rows of `table`, weighted by the gradients."""
    starts = torch.arange(0, winners.numel(), winners.shape[1])
    winners, gradients = winners.flatten(), gradients.flatten()
    # The ReLU that follows the pooling zeroes about half of the gradients.
    if table.shape[1] >= _SHORTEST_SKIPPED_PATCH:
        kept = torch.from_numpy(np.flatnonzero(gradients.numpy() != 0))  # six times as fast as PyTorch's
        winners, gradients = winners.index_select(0, kept), gradients.index_select(0, kept)
        starts = torch.searchsorted(kept, starts)
    return functional.embedding_bag(winners, table, starts, per_sample_weights=gradients, mode="sum")


@lru_cache
def _shifts(filters: int, rows: int, columns: int, line: int) -> torch.Tensor:
    """What to add to a winner's index to get its row of the table."""
    firsts = 2 * (torch.arange(rows)[:, None] * line + torch.arange(columns))
    return torch.arange(filters) * (line + 2) - firsts[..., None]


@lru_cache
def _overlaps(rows: int, columns: int, reach: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The cells of one image's patches, ordered by the cell that they cover, and where each run starts."""
    cells = torch.arange((rows + reach - 1) * (columns + reach - 1)).view(rows + reach - 1, -1)
    covered, parts = cells.unfold(0, reach, 1).unfold(1, reach, 1).flatten().sort(stable=True)
    return parts.int(), torch.searchsorted(covered, cells.flatten()).int()
