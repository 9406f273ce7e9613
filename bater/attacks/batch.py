"""State of an attack on a batch, from which finished images can be dropped."""

import copy
from typing import Self

import torch


class PerImage:
    """An object in which every tensor attribute, and every PerImage attribute, has one row an image."""

    def only(self, rows: torch.Tensor) -> Self:
        """A copy that holds just these rows."""
        kept = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, torch.Tensor):
                setattr(kept, name, value[rows])
            elif isinstance(value, PerImage):
                setattr(kept, name, value.only(rows))
        return kept
