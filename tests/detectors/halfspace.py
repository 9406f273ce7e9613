"""A classifier of two classes whose boundary is a plane through mid grey, so that distances are known."""

import torch
from torch import nn

from bater.models.model import Model
from tests.models.small import SHAPE, wrap

# Of L2 length 1. Class 1 lies on its side.
NORMAL = torch.nn.functional.normalize(torch.linspace(-1, 2, 32), dim=0).view(SHAPE)


def halfspace():
    layer = nn.Linear(32, 2)
    layer.weight.data = torch.stack([torch.zeros(32), 5 * NORMAL.flatten()])
    layer.bias.data = -layer.weight.data.sum(1) / 2
    return Model.draw(wrap(nn.Sequential(nn.Flatten(), layer), mode="twin", classes=["a", "b"]), 1, 0)


def at_distances(distances):
    """Images at these signed L2 distances from the boundary."""
    return 0.5 + torch.as_tensor(distances, dtype=torch.float32).view(-1, 1, 1, 1) * NORMAL
