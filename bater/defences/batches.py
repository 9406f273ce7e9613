"""A few of a table's images, as tensors."""

import torch

from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable


def first_images(
    table: ImageTable, split: str, count: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """The first `count` images of a split and their labels: a random sample, as the tables are shuffled."""
    rows = next(table.batches(count, table.first(split, count)))
    return to_unit_range(table.pixels(rows), device), torch.tensor(rows["label"].to_numpy(), device=device)
