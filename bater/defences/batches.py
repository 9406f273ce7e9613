"""A few of a table's images, as tensors."""

import torch

from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable


def first_images(
    table: ImageTable, side: str, count: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """With their labels. The tables are shuffled, so this is a random sample."""
    rows = next(table.batches(count, table.first(side, count)))
    return to_unit_range(table.pixels(rows), device), torch.tensor(rows["label"].to_numpy(), device=device)
