"""The parts of benchmarks/baselines that its results rest on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.baselines.paired import resampled_lead


def scores_of(rng, shift):
    clean = pd.Series(rng.normal(size=300), np.arange(300) * 7)
    return {"clean": clean, "a": clean[:200] + shift + rng.normal(size=200), "b": clean[150:] + shift}


def mean_auc(scores):
    pairs = [(scores["clean"], scores[name]) for name in "ab"]
    return np.mean([roc_auc_score([0] * len(no) + [1] * len(yes), [*no, *yes]) for no, yes in pairs])


def test_the_lead_is_the_difference_of_the_mean_aucs():
    rng = np.random.default_rng(0)
    ours, theirs = scores_of(rng, 2.0), scores_of(rng, 0.5)
    lead, low, high = resampled_lead(ours, theirs, 200, rng)
    assert lead == pytest.approx(mean_auc(ours) - mean_auc(theirs))
    assert 0 < low < lead < high


def test_the_interval_is_paired_by_source_whatever_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    ours = scores_of(rng, 1.0)
    same_ranks = {name: np.exp(scores).sample(frac=1, random_state=rng) for name, scores in ours.items()}
    assert resampled_lead(ours, same_ranks, 200, rng) == pytest.approx([0, 0, 0], abs=1e-12)
