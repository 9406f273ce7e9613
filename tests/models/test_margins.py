import pytest
import torch

from bater.models.margins import margin


@pytest.mark.parametrize("shape", [(7, 2), (7, 5), (4, 3, 5)])
def test_the_margin_is_a_naive_loops(shape):
    logits, classes = torch.randn(shape), torch.randint(shape[-1], shape[:-1])
    rows = list(zip(logits.flatten(0, -2).tolist(), classes.flatten().tolist(), strict=True))
    expected = [row[own] - max(row[:own] + row[own + 1 :]) for row, own in rows]
    assert margin(logits, classes).flatten().tolist() == pytest.approx(expected, abs=1e-6)
    of_prediction = [sorted(row)[-1] - sorted(row)[-2] for row, _ in rows]
    assert margin(logits).flatten().tolist() == pytest.approx(of_prediction, abs=1e-6)
