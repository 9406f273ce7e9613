import runpy
from pathlib import Path

import numpy as np
import pytest

SPATIAL = runpy.run_path(str(Path(__file__).parents[2] / "examples/spatial.py"))


def effect_by_generalised_least_squares(survey, weights):
    """With the field summed out, on a table in which the rows are really deleted and repeated."""
    rows = np.repeat(np.arange(len(weights)), weights)
    design = np.column_stack([np.ones(len(rows)), survey.exposure[rows]])
    covariance = SPATIAL["FIELD"] ** 2 * SPATIAL["correlation"](survey.sites[rows]) + np.eye(len(rows))
    whitened = np.linalg.solve(covariance, design).T
    return np.linalg.solve(
        whitened @ design + np.eye(2) / SPATIAL["PRIOR"] ** 2, whitened @ survey.outcome[rows]
    )[1]


def test_weighting_rows_given_the_field_is_deleting_and_repeating_them():
    survey, weights = SPATIAL["simulate"](0), np.random.default_rng(0).integers(3, size=SPATIAL["SITES"])
    found = SPATIAL["regression"](survey).exact(weights).mean[1]
    assert found == pytest.approx(effect_by_generalised_least_squares(survey, weights))


def test_the_chosen_sites_lower_the_effect_as_printed_and_are_mapped():
    survey = SPATIAL["simulate"](1)
    weights, printed = SPATIAL["poison"](survey, 3)
    before, after = (
        effect_by_generalised_least_squares(survey, each) for each in (np.ones_like(weights), weights)
    )
    assert [float(text.split()[0]) for text in printed] == [round(before, 2), round(after, 2)]
    assert after < before - 0.05
    marked = np.concatenate(
        [each.get_offsets() for each in SPATIAL["draw_map"](survey, weights).axes[0].collections[1:]]
    )
    assert sorted(marked.tolist()) == sorted(survey.sites[weights != 1].tolist())
