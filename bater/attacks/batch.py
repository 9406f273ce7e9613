"""State that shrinks as images evade."""

import copy
from typing import Self

import torch

from bater.core.gradients import dot, spread

__all__ = ["PerImage", "dot", "spread"]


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
