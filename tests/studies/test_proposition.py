import math

import numpy as np
import pytest
import torch
from scipy.stats import foldnorm
from torch import nn

from bater.studies.proposition import mirrored_draws, proposition_table
from tests.models.small import SHAPE, wrap

STD, WEIGHT = 0.05, 0.01


def wide_linear():
    layer = nn.Linear(32, 2000)
    nn.init.constant_(layer.weight, WEIGHT)
    return wrap(nn.Sequential(nn.Flatten(), layer), math.log(STD))


@pytest.mark.parametrize("scale", [0.5, 2])
def test_on_a_linear_layer_the_ratio_is_the_mean_of_a_folded_normal(scale):
    clean = np.full((5, *SHAPE), 100, np.uint8)
    (row,) = proposition_table(wide_linear(), clean, clean + 20, ["1"], scale, 0).to_dict("records")
    shift, deviation = 32 * WEIGHT, scale * STD * math.sqrt(32)
    assert row["ratio"] == pytest.approx(
        foldnorm(shift / deviation, scale=deviation).mean() / shift, rel=0.02
    )
    assert (row["holds"], row["n"]) == (1, 5)


def test_the_draws_are_symmetric_about_the_mean():
    weights = torch.stack([each.body[1].weight for each in mirrored_draws(wide_linear(), 3, 0).passes])
    torch.testing.assert_close(weights.mean(0), torch.full((2000, 32), WEIGHT))
    assert weights.std() == pytest.approx(3 * STD, rel=0.01)
