import numpy as np
import pytest
import torch
from scipy.stats import entropy
from torch import nn

from bater.data.store import EVALUATION
from bater.evaluation.predictive import calibration_error, predictive_spread, reliability
from bater.models.model import Model
from tests.models.small import SHAPE, Residual, image_table, wrap


def test_the_calibration_error_weighs_each_tenths_gap_by_its_images():
    bins = reliability(np.array([1.0, 0.9, 0.95, 0.55]), np.array([True, True, False, True]))
    assert bins["n"].tolist() == [1, 3]
    assert calibration_error(bins) == pytest.approx(0.45 / 4 + (0.95 - 2 / 3) * 3 / 4)


def test_the_spread_is_a_naive_loops(tmp_path):
    pixels = torch.randint(256, (20, *SHAPE), dtype=torch.uint8)
    clean = image_table(tmp_path / "clean", pixels, torch.arange(20) % 3, [EVALUATION] * 20)
    linear = nn.Sequential(nn.Flatten(), nn.Linear(32, 3))
    model = Model.draw(wrap(linear, mean=[0.5], std=[0.1]), 3, 0)
    each = np.stack([member(pixels / 255).softmax(1).numpy() for member in model.passes])
    expected = {
        "entropy_expected": entropy(each, axis=2).mean(),
        "entropy_information": (entropy(each.mean(0), axis=1) - entropy(each, axis=2).mean(0)).mean(),
        "disagreement": np.mean([len(set(answers)) > 1 for answers in each.argmax(2).T]),
    }
    assert 0 < expected["disagreement"] < 1
    assert predictive_spread(model, clean) == pytest.approx(expected | {"n": 20, "draws": 3}, abs=1e-5)
    assert predictive_spread(Model.draw(wrap(Residual(), mode="twin"), 3, 0), clean) == {}
