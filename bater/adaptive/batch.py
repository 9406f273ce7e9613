"""State that shrinks as images evade."""

import copy
from typing import Self

import torch


class PerImage:
    """Every tensor attribute has one row an image, as has every attribute of this type."""

    def only(self, rows: torch.Tensor) -> Self:
        kept = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, torch.Tensor):
                setattr(kept, name, value[rows])
            elif isinstance(value, PerImage):
                setattr(kept, name, value.only(rows))
        return kept


def spread(values: torch.Tensor) -> torch.Tensor:
    """One value an image, shaped to multiply N x C x H x W."""
    return values.view(-1, 1, 1, 1)


def dot(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return spread((first * second).flatten(1).sum(1))
