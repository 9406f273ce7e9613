import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bater.evaluation.evasion import evasion_curves, evasion_metrics, read_attempts

EPS = 76 / 255
BUDGETS = {"selective": 40, "gradient_free": 1000}


def verdicts(rng, count, wrong, flagged):
    return pd.DataFrame(
        {
            "source": 3 * np.arange(count),
            "label": 0,
            "predicted": (rng.random(count) < wrong).astype(int),
            "flagged": rng.random(count) < flagged,
            "score": rng.normal(wrong, size=count),
            "source_correct": np.arange(count) % 7 > 0,
        }
    )


@pytest.fixture
def attempts():
    rng, frames = np.random.default_rng(0), []
    for attack, budget in BUDGETS.items():
        rows = verdicts(rng, 80, 0.7, 0.6)
        evaded = (rows["predicted"] == 1) & ~rows["flagged"]
        step = np.where(evaded, rng.integers(0, budget + 1, 80), np.nan)
        frames.append(
            rows.assign(attack=attack, budget=budget, evaded=evaded, step=step, late=step % 20 > 10)
        )
    return pd.concat(frames, ignore_index=True)


@pytest.fixture
def scores():
    rng = np.random.default_rng(1)
    sets = [
        verdicts(rng, 120, 0.1, 0.3).assign(set="clean", linf=0.0),
        verdicts(rng, 120, 0.9, 0.8).assign(set="pgd", linf=float(np.float32(EPS)) + 1e-7),
        verdicts(rng, 120, 0.9, 0.5).assign(set="cw", linf=rng.choice([0.1, 77 / 255], 120)),
    ]
    return pd.concat(sets, ignore_index=True)


def test_the_worst_case_agrees_with_a_loop_over_images(attempts, scores):
    evaded = late = 0
    for source in set(attempts["source"]):
        shares = [r.step % 20 / 20 for r in attempts.itertuples() if r.source == source and r.evaded]
        for row in scores[scores["source"] == source].itertuples():
            if row.predicted != row.label and not row.flagged and round(row.linf * 255) <= 76:
                shares.append(0)
        evaded += bool(shares)
        late += bool(shares) and min(shares) > 0.5
    measured = evasion_metrics(attempts, scores, EPS, 100, 0)
    assert [measured[key] for key in ("evasion", "late", "n")] == pytest.approx([evaded / 80, late / 80, 80])
    assert measured["evasion_low"] < measured["evasion"] < measured["evasion_high"]


@pytest.mark.parametrize("attack", BUDGETS)
def test_each_attack_has_its_own_metrics(attack, attempts, scores):
    measured = evasion_metrics(attempts, scores, EPS, 100, 0)[attack]
    rows = attempts.query("attack == @attack")
    positives, clean = rows.query("predicted == 1 and source_correct")["score"], scores["score"][:120]
    auc = roc_auc_score([0] * 120 + [1] * len(positives), [*clean, *positives])
    assert [measured[key] for key in ("evasion", "robust_accuracy", "auc")] == pytest.approx(
        [rows["evaded"].mean(), (rows["predicted"] == 0).mean(), auc], abs=1e-6
    )
    assert measured["auc_low"] < auc < measured["auc_high"]


def test_ten_tries_count_every_image_that_any_attacker_gets_through_in_any_draw(attempts, scores):
    assert "ten_tries" not in evasion_metrics(attempts, scores, EPS, 10, 0)
    clean = scores.query("set == 'clean'").assign(flagged=True)
    held = attempts.assign(evaded=attempts["source"] == 0, ten_tries=attempts["source"].isin([0, 3]))
    other = held[:80].assign(flagged=True, evaded=False, ten_tries=held["source"].isin([3, 6]))
    found = evasion_metrics(held, clean, EPS, 10, 0, {"from_source": other})
    assert (found["evasion"], found["ten_tries"]) == (1 / 80, 3 / 80)


def test_what_cannot_be_measured_is_null(attempts, scores):
    nothing = dict.fromkeys(
        ["evasion", "evasion_low", "evasion_high", "late", "improving", "gradient_agreement"]
    )
    nothing |= {"only_with_gradients": 0, "only_without_gradients": 0}
    assert evasion_metrics(read_attempts({}), scores, 0.25, 100, 0) == {**nothing, "n": 0, "eps": 0.25}
    assert list(evasion_curves(read_attempts({})).columns) == ["series", "share", "step", "evasion"]
    failed = attempts.assign(predicted=0, evaded=False, step=np.nan)
    measured = json.loads(json.dumps(evasion_metrics(failed, scores, EPS, 100, 0), allow_nan=False))
    assert (measured["selective"]["auc"], measured["selective"]["evasion"]) == (None, 0)


def test_curves_count_the_images_that_had_evaded_by_each_point(attempts):
    curves = evasion_curves(attempts)
    for point in curves.itertuples():
        rows = attempts if point.series == "all" else attempts[attempts["attack"] == point.series]
        sources = rows["source"][rows["step"] <= point.share * rows["budget"] + 1e-9]
        assert point.evasion == pytest.approx(sources.nunique() / 80)
    assert curves["step"].isna().tolist() == (curves["series"] == "all").tolist()
    assert curves.groupby("series")["step"].max().dropna().to_dict() == BUDGETS
    assert curves.groupby("series")["share"].agg(["min", "max"]).to_numpy().tolist() == [[0, 1]] * 3


def test_autoattack_counts_and_what_it_alone_found_is_named(attempts, scores):
    ours = evasion_metrics(attempts, scores, EPS, 100, 0)
    autoattack = attempts.query("attack == 'selective'").assign(attack="outside_fab", budget=0, step=np.nan)
    both = pd.concat([attempts, autoattack.assign(evaded=True)])
    measured = evasion_metrics(both, scores, EPS, 100, 0)
    assert "missed" not in ours
    assert (measured["evasion"], measured["late"]) == (1, ours["late"])
    assert measured["missed"] == pytest.approx(1 - ours["evasion"])
    assert evasion_metrics(pd.concat([attempts, autoattack]), scores, EPS, 100, 0)["missed"] == 0
    pd.testing.assert_frame_equal(evasion_curves(both), evasion_curves(attempts))


def test_the_two_kinds_of_attack_are_compared_image_by_image(attempts, scores):
    with_gradients, without = (attempts["evaded"][attempts["attack"] == name].to_numpy() for name in BUDGETS)
    measured = evasion_metrics(attempts, scores, EPS, 100, 0)
    assert measured["only_with_gradients"] == (with_gradients & ~without).sum() > 0
    assert measured["only_without_gradients"] == (without & ~with_gradients).sum() > 0


def test_after_a_long_run_on_the_survivors_convergence_is_judged_by_that_run(attempts, scores):
    first, clean = attempts.query("attack == 'selective'"), scores.query("set == 'clean'").assign(predicted=0)
    left = first[~first["evaded"]]
    place = np.arange(len(left))
    last = left.assign(attack="multi_targeted", evaded=place < 5, late=place < 2, improving=place < 8)
    last = last.assign(
        step=np.where(last["evaded"], 30, np.nan), gradient_agreement=np.where(place < 5, 0, 0.9)
    )
    both = pd.concat([first.assign(improving=False), last])
    measured = evasion_metrics(both, clean, EPS, 100, 0)
    evaded = first["evaded"].sum() + 5
    keys = ("evasion", "late", "improving", "gradient_agreement")
    assert [measured[key] for key in keys] == pytest.approx([evaded / 80, 2 / 80, 3 / 80, 0.9])
    assert evasion_curves(both).query("series == 'multi_targeted'")["evasion"].iloc[-1] == evaded / 80
