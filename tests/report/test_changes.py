"""The comparison with an earlier run, on simulated counts."""

import numpy as np
import pytest

from bater.report.changes import changes_for_the_worse
from bater.runtime.rates import rate
from bater.workflow.documents import flatten


def run(rng, caught=0.9, alarms=0.05, **changes):
    metrics = {
        "clean": rate("fpr", rng.binomial(500, alarms), 500) | {"fpr_target": 0.05},
        "detect": {name: rate("flagged", rng.binomial(200, caught), 200) for name in "abcde"},
        "adaptive": {"eps": 0.3},
    }
    return flatten(metrics) | changes


@pytest.mark.parametrize(
    ("now", "low", "high"),
    [
        ({}, 0, 0.02),
        ({"caught": 1.0, "alarms": 0.0}, 0, 0),
        ({"caught": 0.7}, 0.98, 1),
        ({"alarms": 0.15}, 0.95, 1),
    ],
)
def test_luck_and_gains_pass_and_a_loss_fails(now, low, high):
    rng = np.random.default_rng(0)
    assert (
        low <= np.mean([bool(changes_for_the_worse(run(rng), run(rng, **now))) for _ in range(100)]) <= high
    )


@pytest.mark.parametrize(
    "change", [{"detect.a.flagged": None}, {"adaptive.eps": 0.1}, {"clean.fpr_target": 0.1}]
)
def test_a_dropped_measurement_or_an_easier_test_fails(change):
    old = run(np.random.default_rng(0))
    (reason,) = changes_for_the_worse(old, old | change)
    assert reason.startswith(*change)
    assert not changes_for_the_worse(old | change, old)
