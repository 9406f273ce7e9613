from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from bater.core.errors import InputError
from bater.fitting.selection import FittingSplit, fit_regression, layer_ranking
from bater.fitting.tables import mark_adversarial
from bater.settings import DetectorSettings
from tests.detectors.synthetic import feature_tables


def fit(tables, **settings):
    """The only alarm of a detector that is fitted on the tables."""
    settings = DetectorSettings(**{"name": "bater", "rules": "one", "max_share": 1} | settings)
    return fit_regression(tables, settings).alarms[settings.name]


def layers_of(alarm):
    return {feature.partition("/")[0] for feature in alarm.features}


def test_only_a_changed_and_fooled_copy_of_a_correct_source_is_adversarial():
    clean = pd.DataFrame({"source": [5, 6, 7, 8], "label": 0, "predicted": [0, 0, 1, 0]})
    attacked = pd.DataFrame(
        {"source": [8, 7, 6, 5], "label": 0, "predicted": [1, 1, 0, 1], "linf": [0, 1, 1, 1]}
    )
    assert mark_adversarial(attacked, clean)["adversarial"].tolist() == [False, False, False, True]


def test_greedy_choice_covers_both_attacks_with_the_smaller_of_two_equal_layers():
    assert layers_of(fit(feature_tables(), max_layers=2)) == {"small", "other"}


def test_fewer_layers_are_kept_when_they_do_as_well():
    assert layers_of(fit(feature_tables().only("loud"))) == {"small"}


def test_ranked_choice_takes_the_best_single_layers_even_if_they_see_the_same():
    tables = feature_tables(
        shifts={"one": {"big": 2, "small": 2}, "two": {"big": 2, "small": 2}, "3": {"other": 3}}
    )
    assert layers_of(fit(tables, max_layers=2, selection="ranked")) == {"big", "small"}
    assert "other" in layers_of(fit(tables, max_layers=2))


@pytest.mark.parametrize(("share", "layers"), [(1, {"big", "other"}), (0.5, {"other"}), (1e-6, {"noise"})])
def test_the_chosen_layers_stay_within_their_share_of_the_values(share, layers):
    tables = feature_tables(shifts={"a": {"big": 30}, "b": {"other": 30}})
    found = layers_of(fit(tables, max_share=share, max_layers=2))
    assert layers <= found
    assert ("big" in found) == (share == 1)


def test_named_layers_are_all_used():
    assert layers_of(fit(feature_tables(), layers=["noise", "big"], max_layers=1)) == {"noise", "big"}


def test_the_regression_recovers_the_likelihood_ratio_of_two_gaussians():
    regression = fit(feature_tables(sides=(20, 20_000, 20), shifts={"a": {"other": 2}}), layers=["other"])
    (head,) = regression.heads
    assert head.weights["other/distance"] == pytest.approx(2, abs=0.08)
    assert head.bias == pytest.approx(-2, abs=0.08)


def test_a_head_per_attack_recovers_the_likelihood_ratio_of_attacks_that_pull_opposite_ways():
    tables = feature_tables(sides=(20, 20_000, 20), shifts={"up": {"other": 2}, "down": {"other": -2}})
    values = np.linspace(-3, 3, 13)
    scores = fit(tables, layers=["other"], rules="per_attack").scores(values[:, None], ["other/distance"])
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
    weights = fit(tables, layers=["big", "other"]).heads[0].weights
    assert weights["other/distance"] == pytest.approx(weights["big/distance"], rel=0.1)


def test_nothing_outside_the_fitting_split_moves_the_fit():
    tables = feature_tables()

    names = [column.name for column in tables.columns]

    def spoil(rows):
        return rows.assign(**{name: rows[name].where(rows["side"] == "fit", np.nan) for name in names})

    attacked = {name: spoil(rows) for name, rows in tables.attacked.items()}
    assert fit(replace(tables, clean=spoil(tables.clean), attacked=attacked)) == fit(tables)


@pytest.mark.parametrize("rules", ["one", "per_attack"])
@pytest.mark.parametrize("successes", [0, 1, 2])
def test_fitting_copes_with_almost_no_successful_attack(successes, rules):
    tables = feature_tables().only("quiet")
    rows = tables.attacked["quiet"]
    rows["adversarial"] &= rows["adversarial"].cumsum() <= successes
    settings = DetectorSettings(name="bater", rules=rules)
    regression = fit_regression(tables, settings)
    assert regression.alarms["bater"].heads[0].weights["other/distance"] > 0
    assert layer_ranking(tables, settings, regression)["auc"].isna().all() == (successes == 0)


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
    unattacked = replace(tables, attacked={})
    assert fit(tables, rules="clean_only") == fit(unattacked, rules="clean_only")


def as_signal(tables, signal, options=None):
    """The tables as another signal's. `options` turns some layers' features into options of no layer."""
    columns = [
        each._replace(signal=signal, layer="", option=options[each.layer])
        if each.layer in (options or {})
        else each._replace(signal=signal)
        for each in tables.columns
    ]
    return replace(tables, columns=columns, signals={signal: tables.signals["wasserstein"]})


def test_the_option_that_sees_the_attack_is_kept_with_the_features_that_have_none():
    tables = as_signal(feature_tables().only("quiet"), "lid", {"noise": "k=1", "other": "k=2", "big": "k=3"})
    assert layers_of(fit(tables, name="lid")) == {"other", "small"}


def test_a_signal_gets_one_layer_or_all_as_it_asks():
    assert len(layers_of(fit(as_signal(feature_tables(), "trust"), name="trust"))) == 1
    assert len(layers_of(fit(as_signal(feature_tables(), "lid"), name="lid", max_layers=1))) == 4


def test_two_alarms_keep_one_false_alarm_rate_and_each_catches_its_own_attack():
    tables = feature_tables(sides=(4000, 2000, 8000), shifts={"a": {"big": 4}, "b": {"other": 4}})
    for rows in (tables.clean, *tables.attacked.values()):
        rows["other/distance"] *= 100  # the alarms' units must not matter
    owners = {"big": "margin", "other": "entropy"}
    columns = [each._replace(signal=owners[each.layer]) for each in tables.columns if each.layer in owners]
    tables = replace(tables, columns=columns)
    regression = fit_regression(tables, DetectorSettings(name="margin", alarms=["entropy"]))
    calibration, unseen = tables.calibrate(regression, 0.05), tables.split("evaluation")

    def fired(rows):
        return (regression.alarm_scores(rows[regression.features].to_numpy()) > calibration.threshold).mean(0)

    assert calibration.flagged(regression.score_rows(unseen.clean)).mean() == pytest.approx(0.05, abs=0.012)
    assert fired(unseen.clean) == pytest.approx([0.025, 0.025], abs=0.01)
    # Each alarm has half of the budget, and its attack lies 4 deviations away.
    caught = norm.sf(norm.isf(0.025) - 4)
    assert fired(unseen.attacked["a"]) == pytest.approx([caught, 0.025], abs=0.025)
    assert fired(unseen.attacked["b"]) == pytest.approx([0.025, caught], abs=0.025)
