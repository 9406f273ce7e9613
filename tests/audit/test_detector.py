from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bater.audit.detector.goal import Goal, target_images
from bater.audit.detector.guide import predicted_changes
from bater.audit.detector.refit import FittingRows
from bater.audit.detector.run import audit_detector
from bater.core.errors import InputError
from bater.evaluation.metrics import score_table
from bater.fitting.selection import fit_regression
from bater.runtime.alarms import Regression
from bater.settings import AuditSettings, DetectorSettings
from tests.detectors.synthetic import LAYER_SIZES, feature_tables
from tests.report.runs import alarm

TABLES = feature_tables(sides=(200, 40, 200), shifts={"near": {"small": 2.5}, "far": {"other": 3.5}})
SETTINGS = DetectorSettings(name="bater", rules="per_attack", layers=list(LAYER_SIZES))

pytestmark = pytest.mark.slow


def fitted(tables, settings=SETTINGS):
    return fit_regression(tables, settings)


def audited(target, settings=SETTINGS, saved=None, **limits):
    saved = saved or fitted(TABLES, settings)
    (row,) = audit_detector(TABLES, saved, target, settings, AuditSettings(**limits)).to_dict("records")
    return row


def verdicts(deleted=(), repeated=(), settings=SETTINGS):
    """The score table of a detector fitted with the named rows really deleted or repeated."""
    copies = Counter(repeated)
    copies.subtract(deleted)

    def edit(name, rows):
        return rows.loc[rows.index.repeat([1 + copies[f"{name}-{source}"] for source in rows["source"]])]

    attacked = {name: edit(name, rows) for name, rows in TABLES.attacked.items()}
    regression = fitted(replace(TABLES, clean=edit("clean", TABLES.clean), attacked=attacked), settings)
    return score_table(TABLES, regression, TABLES.calibrate(regression, settings.fpr))


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("detection", SETTINGS),
        ("near", SETTINGS),
        ("near", DetectorSettings(name="bater", rules="one", max_layers=2, max_share=1)),
    ],
)
def test_the_rows_that_it_names_lower_the_real_detectors_rate_by_ten_points(target, settings):
    row = audited(target, settings, budget=30)
    rates = []
    for when, changes in {"before": (), "after": (row["deleted"], row["repeated"])}.items():
        scores = verdicts(*changes, settings=settings)
        caught = scores[scores["adversarial"] & ((scores["set"] == target) | (target == "detection"))][
            "flagged"
        ]
        assert (row[f"flagged_{when}"], row["images"]) == (caught.sum(), len(caught))
        assert row[f"false_alarms_{when}"] == scores[scores["set"] == "clean"]["flagged"].mean()
        rates.append(caught.mean())
    assert row["reached"]
    assert row["lead_before"] > 0 >= row["lead_after"]
    assert rates[1] <= rates[0] - 0.1
    assert len(row["deleted"]) + len(row["repeated"]) <= 30


def test_a_chosen_image_passes_and_one_that_passes_already_needs_no_change():
    near = verdicts().query("set == 'near' and adversarial").sort_values("score")
    source = near.query("flagged")["source"].iloc[20]
    row = audited(f"near-{source}", budget=30, max_repeats=1)
    assert (row["reached"], row["repeated"], row["flagged_before"]) == (True, [], 1)
    assert not verdicts(row["deleted"]).set_index(["set", "source"]).loc[("near", source), "flagged"]
    row = audited(f"near-{near['source'].iloc[0]}")
    assert (row["reached"], row["deleted"], row["repeated"], row["flagged_before"]) == (True, [], [], 0)


def test_a_goal_that_is_out_of_reach_is_not_claimed():
    blatant = verdicts().query("set == 'far' and adversarial").sort_values("score")["source"].iloc[-1]
    row = audited(f"far-{blatant}", budget=2)
    assert (row["reached"], row["flagged_after"]) == (False, 1)
    assert 0 < row["lead_after"] < row["lead_before"]
    assert len(row["deleted"]) + len(row["repeated"]) <= 2


def test_an_images_lead_is_positive_exactly_if_it_is_flagged():
    rows = FittingRows(TABLES, SETTINGS)
    start, images = rows.refit(np.ones(len(rows), int)), target_images(TABLES, "near")
    goals = [Goal(TABLES, images.iloc[[place]], start) for place in range(len(images))]
    assert {(goal.lead(start) > 0, goal.flagged(start)) for goal in goals} == {(True, 1), (False, 0)}


@pytest.mark.parametrize("rules", ["per_attack", "one"])
def test_the_guide_foresees_what_real_refits_do(rules):
    rows = FittingRows(TABLES, SETTINGS.model_copy(update={"rules": rules}))
    start = rows.refit(np.ones(len(rows), int))
    goal, some = Goal(TABLES, target_images(TABLES, "near"), start), slice(None, None, 4)
    predicted = predicted_changes(rows, start, goal.gradient(start))[:, some]
    moves = np.eye(len(rows), dtype=int)[some]
    real = [[goal.distance(rows.refit(start.weights + step * move)) for move in moves] for step in (-1, 1)]
    assert np.corrcoef(predicted.ravel(), np.ravel(real))[0, 1] > 0.85


def test_a_detector_that_saw_other_rows_is_refused():
    unstored = TABLES.attacked["near"].assign(**{"small/distance": 0.5})
    more = {"near": pd.concat([TABLES.attacked["near"], unstored])}
    with pytest.raises(InputError, match=r"does not reproduce.*Fit it again"):
        audited("detection", saved=fitted(replace(TABLES, attacked=TABLES.attacked | more)))


def test_the_rows_that_fit_made_itself_are_audited_too():
    fitting, rng = TABLES.split("fit"), np.random.default_rng(0)
    copies = fitting.clean.assign(corruption="blur")
    copies["small/distance"] += rng.normal(1, 0.5, len(copies))
    more = {"JSMA": fitting.attacked["far"].query("adversarial")}
    stored = replace(TABLES, columns=[each._replace(signal="log_wasserstein") for each in TABLES.columns])
    whole = replace(stored, clean=pd.concat([TABLES.clean, copies]), attacked=TABLES.attacked | more)
    settings = SETTINGS.model_copy(update={"name": "invariant"})
    rows = FittingRows(stored.with_rows(whole.rows_beyond(stored)), settings)
    start = rows.reproduce(fitted(whole, settings))
    assert {name.partition("-")[0] for name in rows.names(range(len(rows)))} == {
        "clean",
        "blur",
        *whole.attacked,
    }

    goal, some = Goal(TABLES, target_images(TABLES, "near"), start), slice(None, None, 5)
    predicted = predicted_changes(rows, start, goal.gradient(start))[0, some]
    real = [goal.distance(rows.refit(start.weights - move)) for move in np.eye(len(rows), dtype=int)[some]]
    assert np.corrcoef(predicted, real)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("neer", {}, "Did you mean 'near'"),
        ("near-220", {}, "not among the successes of near on the evaluation split"),
        ("detection-3", {}, "no attack 'detection'"),
        ("near", {"budget": 500}, r"audit\.budget: A budget of 500 is impossible"),
        ("near", {"settings": DetectorSettings(name="bater", rules="clean_only")}, "clean images only"),
        (
            "near",
            {"saved": Regression(alarms={"bater": alarm({"/other": 1})})},
            "does not reproduce",
        ),
    ],
)
def test_what_cannot_be_audited_is_named(target, options, message):
    with pytest.raises(InputError, match=message):
        audited(target, **options)
