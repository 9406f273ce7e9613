import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from bater.core.errors import InputError
from bater.fitting.selection import FittingSplit, fit_regression, layer_ranking
from bater.fitting.tables import FeatureTables, mark_adversarial
from bater.settings import DetectorSettings
from tests.detectors.synthetic import feature_tables


def fit(tables, **settings):
    return fit_regression(
        FittingSplit(tables, DetectorSettings(**{"name": "bater", "rules": "one", "max_share": 1} | settings))
    )


def test_only_a_changed_and_fooled_copy_of_a_correct_source_is_adversarial():
    clean = pd.DataFrame({"source": [5, 6, 7, 8], "label": 0, "predicted": [0, 0, 1, 0]})
    attacked = pd.DataFrame(
        {"source": [8, 7, 6, 5], "label": 0, "predicted": [1, 1, 0, 1], "linf": [0, 1, 1, 1]}
    )
    assert mark_adversarial(attacked, clean)["adversarial"].tolist() == [False, False, False, True]


def test_greedy_choice_covers_both_attacks_with_the_smaller_of_two_equal_layers():
    assert set(fit(feature_tables(), max_layers=2).layers) == {"small", "other"}


def test_fewer_layers_are_kept_when_they_do_as_well():
    assert fit(feature_tables().only("loud")).layers == ["small"]


def test_ranked_choice_takes_the_best_single_layers_even_if_they_see_the_same():
    tables = feature_tables(
        shifts={"one": {"big": 2, "small": 2}, "two": {"big": 2, "small": 2}, "3": {"other": 3}}
    )
    assert set(fit(tables, max_layers=2, selection="ranked").layers) == {"big", "small"}
    assert "other" in fit(tables, max_layers=2).layers


@pytest.mark.parametrize(("share", "layers"), [(1, {"big", "other"}), (0.5, {"other"}), (1e-6, {"noise"})])
def test_the_chosen_layers_stay_within_their_share_of_the_values(share, layers):
    tables = feature_tables(shifts={"a": {"big": 30}, "b": {"other": 30}})
    found = set(fit(tables, max_share=share, max_layers=2).layers)
    assert layers <= found
    assert ("big" in found) == (share == 1)


def test_named_layers_are_all_used():
    assert set(fit(feature_tables(), layers=["noise", "big"], max_layers=1).layers) == {"noise", "big"}


def test_the_regression_recovers_the_likelihood_ratio_of_two_gaussians():
    regression = fit(feature_tables(sides=(20, 20_000, 20), shifts={"a": {"other": 2}}), layers=["other"])
    (head,) = regression.rules
    assert head.weights["other/distance"] == pytest.approx(2, abs=0.08)
    assert head.bias == pytest.approx(-2, abs=0.08)


def test_a_head_per_attack_recovers_the_likelihood_ratio_of_attacks_that_pull_opposite_ways():
    tables = feature_tables(sides=(20, 20_000, 20), shifts={"up": {"other": 2}, "down": {"other": -2}})
    values = np.linspace(-3, 3, 13)
    scores = fit(tables, layers=["other"], rules="per_attack").score_rows(
        pd.DataFrame({"other/distance": values})
    )
    ratio = (norm.pdf(values, 2) + norm.pdf(values, -2)) / norm.pdf(values)
    np.testing.assert_allclose(scores, np.log(ratio), atol=0.2)

    def cross_validated(rules):
        return FittingSplit(tables, DetectorSettings(name="bater", rules=rules)).cross_validated_auc(
            ("other",)
        )

    # The chance that |N(2, 1)| exceeds |N(0, 1)|.
    above = norm.cdf(2**0.5)
    assert cross_validated("per_attack") == pytest.approx(above**2 + (1 - above) ** 2, abs=0.01)
    assert cross_validated("one") == pytest.approx(0.5, abs=0.02)


def test_an_attack_with_few_examples_weighs_as_much_as_one_with_many():
    tables = feature_tables(sides=(20, 20_000, 20), shifts={"many": {"big": 2}, "few": {"other": 2}})
    tables.attacked["few"] = tables.attacked["few"][::10]
    weights = fit(tables, layers=["big", "other"]).rules[0].weights
    assert weights["other/distance"] == pytest.approx(weights["big/distance"], rel=0.1)


def test_nothing_outside_the_fitting_split_moves_the_fit():
    tables = feature_tables()

    def spoil(rows):
        return rows.assign(
            **{name: rows[name].where(rows["side"] == "fit", np.nan) for name in tables.features}
        )

    attacked = {name: spoil(rows) for name, rows in tables.attacked.items()}
    assert fit(FeatureTables(spoil(tables.clean), attacked, tables.layer_sizes)) == fit(tables)


@pytest.mark.parametrize("rules", ["one", "per_attack"])
@pytest.mark.parametrize("successes", [0, 1, 2])
def test_fitting_copes_with_almost_no_successful_attack(successes, rules):
    tables = feature_tables().only("quiet")
    rows = tables.attacked["quiet"]
    rows["adversarial"] &= rows["adversarial"].cumsum() <= successes
    split = FittingSplit(tables, DetectorSettings(name="bater", rules=rules))
    regression = fit_regression(split)
    assert regression.rules[0].weights["other/distance"] > 0
    assert layer_ranking(split, regression)["auc"].isna().all() == (successes == 0)


def test_a_feature_that_is_not_finite_is_named():
    tables = feature_tables()
    tables.clean["big/distance"] = np.inf
    with pytest.raises(InputError, match="big/distance"):
        fit(tables)


def test_an_evaluation_only_attack_does_not_move_the_fit():
    tables = feature_tables()
    assert fit(tables, evaluation_only=["loud"]) == fit(tables.only("quiet")) != fit(tables)


def test_no_attack_moves_a_clean_only_fit():
    tables = feature_tables()
    unattacked = FeatureTables(tables.clean, {}, tables.layer_sizes)
    assert fit(tables, rules="clean_only") == fit(unattacked, rules="clean_only")


def renamed(tables, names):
    attacked = {name: rows.rename(columns=names) for name, rows in tables.attacked.items()}
    return FeatureTables(tables.clean.rename(columns=names), attacked, tables.layer_sizes)


def test_the_option_that_sees_the_attack_is_kept_with_the_features_that_have_none():
    names = {"noise/distance": "/x@k=1", "other/distance": "/x@k=2", "big/distance": "/x@k=3"}
    regression = fit(renamed(feature_tables().only("quiet"), names), name="lid")
    assert set(regression.features) == {"/x@k=2", "small/distance"}


def test_a_method_gets_one_layer_or_all_as_it_asks():
    assert len(fit(feature_tables(), name="trust").layers) == 1
    assert len(fit(feature_tables(), name="lid", max_layers=1).layers) == 4
