import json
import re
from pathlib import Path
from unittest.mock import patch

import pytest
from scipy.stats import binomtest

from bater.cli.main import main
from bater.core.storage import versioned, write_json
from bater.evaluation.evasion import effort_metrics
from bater.report.informed import gradient_free_p_value
from bater.report.verdict import QUESTIONS, verdict
from bater.runtime.rates import rate
from bater.settings import ADAPTIVE_ATTACKS, AdaptiveSettings


def attack(caught, of=1000, l2=6.0, fitted=1):
    return {
        **rate("flagged", caught, of),
        "n_adversarial": of,
        "l2_median": l2 if of else None,
        "fitted": fitted,
    }


def adaptive(evaded=5, of=100, attacks=ADAPTIVE_ATTACKS, robust=0.0, **totals):
    own = {name: {"evasion": 0.03, "robust_accuracy": robust} for name in (*attacks, "multi_targeted")}
    checks = {"late": 0, "improving": 0, "gradient_agreement": 0.97}
    checks |= {"only_with_gradients": 0, "only_without_gradients": 0}
    return {**rate("evasion", evaded, of), "n": of, "eps": 0.3, **checks, **own, **totals}


def confirmed(missed=0.0, **totals):
    """A network that is seldom fooled, with AutoAttack on the same images."""
    rows = {
        name: {"evasion": 0.03, "robust_accuracy": 0.9}
        for name in ("outside_apgd_targeted", "outside_square")
    }
    return adaptive(robust=0.9, missed=missed, **totals) | rows


def effort(classes=10, **settings):
    return effort_metrics(AdaptiveSettings(outside=["square"], **settings), classes)


def corruptions(noise=60, blur=60, of=1000):
    return {"noise": rate("fpr", noise, of), "jpeg": rate("fpr", 0, of), "blur": rate("fpr", blur, of)}


def passing(**changes):
    """The metrics of a detector that passes every test, but for the changes."""
    metrics = {
        "clean": rate("fpr", 50, 1000),
        "detect": {"pgd": attack(990), "cw": attack(900, l2=1.5, fitted=0)},
        "adaptive": adaptive(),
        "effort": effort(),
        "harmless": corruptions(),
    }
    return {name: part for name, part in (metrics | changes).items() if part is not None}


def judged(fpr=0.05, **changes):
    return verdict(passing(**changes), fpr)


def with_source(evaded, of=200, ten=None, everything=150):
    own = {**rate("evasion", evaded, of), "n": of, **({} if ten is None else rate("ten_tries", ten, of))}
    return adaptive(everything, 200, from_source=own | {"chosen_class": own}, chosen_class=own)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"adaptive": with_source(10, everything=12)},
            ["is mostly stopped", "is mostly stopped", "is mostly stopped"],
        ),
        ({"adaptive": with_source(10)}, ["is mostly stopped", "is mostly stopped", "gets past"]),
        ({"adaptive": with_source(10, ten=90)}, ["is mostly stopped", "is stopped in part", "gets past"]),
        ({"adaptive": with_source(90)}, ["is mostly stopped", "gets past", "gets past"]),
        ({"adaptive": with_source(1, of=10)}, ["is mostly stopped", "may get past", "gets past"]),
        (
            {"adaptive": with_source(0), "effort": effort(steps=2)},
            ["is mostly stopped", "may get past", "gets past"],
        ),
        ({"adaptive": None, "detect": {"pgd": attack(100)}}, ["gets past", "may get past", "may get past"]),
    ],
)
def test_the_opening_answer_says_which_of_three_attackers_is_stopped(changes, words):
    expected = "An attacker who ignores it {}.*ne who has the source {}.*, and one who has everything {}"
    assert re.search(expected.format(*words), judged(**changes).summary)


def test_the_opening_answer_gives_the_rates_the_budget_and_what_was_attacked():
    said = judged(adaptive=with_source(10, everything=12), detect={"pgd": attack(900)}).attackers
    assert re.findall(r"\((.*?)\)", said) == ["10.0% of PGD passes", "5.0% evade", "6.0% evade"]
    assert "Within L∞ 76.5/255, one who" in said
    assert "protected" not in said
    assert "Only images of the protected classes" in judged(protected={"classes": 1}).summary


@pytest.mark.parametrize(("ten", "grade"), [(20, "good"), (38, "mixed"), (140, "mixed")])
def test_a_yes_must_surely_hold_in_ten_tries(ten, grade):
    found = judged(adaptive=with_source(10, ten=ten, everything=12) | rate("ten_tries", ten, 200))
    assert (found.informed.grade, found.from_source.grade, found.grade) == (grade,) * 3


def test_a_randomised_witness_is_believed_only_after_enough_draws():
    found = judged(adaptive=with_source(10, everything=12), effort=effort() | {"random_steps": 1})
    assert "Raise adaptive.random_steps to 100" in found.informed.answer
    assert found.from_source.grade == "unknown"


def test_a_witness_is_believed_only_once_its_own_attack_has_run():
    with_witness = effort() | {"witness": 1}
    assert "Add witness to adaptive.attacks" in judged(effort=with_witness).informed.answer
    assert (
        judged(effort=with_witness, adaptive=adaptive(attacks=(*ADAPTIVE_ATTACKS, "witness"))).grade == "good"
    )


@pytest.mark.parametrize(
    ("changes", "grade", "answer"),
    [
        ({}, "good", "Yes"),
        ({"adaptive": adaptive(90)}, "bad", "Not as a defence: "),
        ({"adaptive": None}, "unknown", "Not as a defence, on this evidence"),
        ({"detect": {"pgd": attack(100)}}, "bad", "No: "),
        ({"detect": {"pgd": attack(3, 3)}}, "unknown", "Not on this evidence"),
        ({"detect": {}}, "unknown", "Not on this evidence"),
        ({"detect": {}, "adaptive": adaptive(90)}, "bad", "Not as a defence: "),
        ({"detect": {"pgd": attack(990)}}, "mixed", "Only with care"),
        ({"detect": {"pgd": attack(600), "cw": attack(990, fitted=0)}}, "mixed", "Only with care"),
        ({"harmless": corruptions(noise=990)}, "mixed", "Only with care"),
        ({"harmless": corruptions(blur=400)}, "mixed", "Only with care"),
        ({"harmless": None}, "mixed", "Only with care"),
    ],
)
def test_yes_needs_every_finding(changes, grade, answer):
    found = judged(**changes)
    assert found.grade == grade
    assert found.answer.startswith(answer)


@pytest.mark.parametrize(
    ("measured", "grade", "text"),
    [
        (adaptive(29), "bad", "No."),
        (adaptive(90, late=0.3), "bad", "No."),
        (adaptive(21, late=0.05), "bad", "Probably not."),
        (adaptive(20), "unknown", "either side of 20%"),
        (adaptive(13), "unknown", "either side of 20%"),
        (adaptive(0, of=10), "unknown", "either side of 20%"),
        (adaptive(11, late=0.01), "good", "held"),
        (adaptive(late=0.02), "unknown", "not converged"),
        (adaptive(attacks=["joint"]), "unknown", "selective, orthogonal, matching and gradient-free did not"),
        (adaptive(robust=0.9), "unknown", "seldom fooled the classifier"),
        (confirmed(missed=0.02), "good", "held"),
        (confirmed(missed=0.03), "unknown", "found 3.0% that the others missed"),
        (adaptive(late=0.01, improving=0.01), "unknown", "not converged"),
        (adaptive(1, of=40, late=0.025), "good", "held"),
        (confirmed(only_without_gradients=1), "good", "held"),
        (adaptive(only_without_gradients=5, only_with_gradients=2), "good", "held"),
        (adaptive(only_without_gradients=5), "unknown", "masked"),
        (adaptive(gradient_agreement=0.5), "unknown", "masked"),
        (adaptive(eps=0), "unknown", "Raise attack.eps"),
        (adaptive(0, of=0, late=None, attacks=[]), "unknown", "Not measured"),
    ],
)
def test_low_evasion_is_believed_only_of_strong_attacks(measured, grade, text):
    found = judged(adaptive=measured).informed
    assert found.grade == grade
    assert text in found.answer


@pytest.mark.parametrize(
    ("attacks", "grade"),
    [
        ([attack(20, 20)], "good"),
        ([attack(10, 10)], "unknown"),
        ([attack(0, 0)], "unknown"),
        ([attack(810)], "mixed"),
        ([attack(490)], "mixed"),
        ([attack(450)], "bad"),
        ([attack(0, 10)], "bad"),
        ([attack(1000), attack(0)], "bad"),
        ([attack(1000), attack(0, 0)], "good"),
        ([attack(1000), attack(0, 4)], "unknown"),
        ([attack(600), attack(1, 3)], "unknown"),
        ([attack(0), attack(0, 4)], "bad"),
        ([attack(1000), attack(2, 2)], "mixed"),
    ],
)
def test_catching_goes_by_the_interval(attacks, grade):
    assert judged(detect=dict(zip("ab", attacks, strict=False))).off_the_shelf.grade == grade


@pytest.mark.parametrize(
    ("spent", "measured", "advice"),
    [
        (effort(steps=29), adaptive(), "Raise adaptive.steps to 30."),
        (effort(restarts=1, queries=10), adaptive(), "adaptive.restarts to 2 and adaptive.queries to 50"),
        (effort(targets=8), adaptive(), "adaptive.targets to 9"),
        (effort(1000, targets=9), adaptive(), "adaptive.targets to 10"),
        (effort(long_steps=50), adaptive(), "adaptive.long_steps to 300"),
        (effort(outside_queries=10), confirmed(), "adaptive.outside_queries to 5000"),
        (None, adaptive(), "Run `dvc repro` again"),
    ],
)
def test_too_little_effort_cannot_earn_a_good_grade_but_can_a_bad_one(spent, measured, advice):
    found = judged(effort=spent, adaptive=measured).informed
    assert found.grade == "unknown"
    assert advice in found.answer
    assert judged(effort=spent, adaptive=adaptive(60)).informed.grade == "bad"


@pytest.mark.parametrize(("without", "with_gradients"), [(1, 0), (5, 0), (7, 3), (2, 9)])
def test_the_paired_test_is_the_exact_sign_test(without, with_gradients):
    found = gradient_free_p_value({"only_without_gradients": without, "only_with_gradients": with_gradients})
    assert found == pytest.approx(binomtest(without, without + with_gradients, alternative="greater").pvalue)


@pytest.mark.parametrize(("fpr", "flagged"), [(0.4, 400), (0.15, 150), (0.05, 300), (0.4, 50)])
def test_many_false_alarms_earn_no_good_grade_whatever_was_asked(fpr, flagged):
    found = judged(fpr, clean=rate("fpr", flagged, 1000), harmless=corruptions(flagged, flagged))
    assert {each.grade for each in found.findings.values()} <= {"bad", "unknown"}
    assert (found.grade, found.answer) == ("bad", "No: it flags too many clean images.")


def test_the_worst_attack_is_named_and_unseen_ones_are_judged_apart():
    found = judged(detect={"pgd": attack(1000), "ead": attack(100, fitted=0), "cw": attack(0, 2)})
    assert found.off_the_shelf.answer == "No: it misses EAD."
    assert found.off_the_shelf.evidence == (
        "Worst: EAD, caught in 10.0% (8.2% to 12.0%) of 1,000 successes. Too few successes to judge: C&W (2)."
    )
    assert found.unseen.grade == "bad"


@pytest.mark.parametrize(
    ("noise", "other", "grade"),
    [
        (60, attack(100), "good"),
        (990, attack(900, l2=1.5), "mixed"),
        (990, attack(200, l2=1.5), "bad"),
        (990, attack(1000, l2=5.0), "bad"),
        (990, attack(4, 4, l2=1.5), "bad"),
        (990, attack(0, 0), "bad"),
        (500, attack(200, l2=1.5), "unknown"),
    ],
)
def test_a_detector_that_only_finds_noise_is_seen_as_one(noise, other, grade):
    found = judged(detect={"pgd": attack(1000), "cw": other}, harmless=corruptions(noise))
    assert found.noise.grade == grade
    assert ("noise detector" in found.advice) == (grade == "bad")


def test_a_detector_that_finds_nothing_is_not_praised_for_ignoring_noise():
    assert judged(detect={"pgd": attack(100)}).noise.grade == "unknown"


@pytest.mark.parametrize(
    ("changes", "grade"),
    [
        ({"harmless": corruptions(noise=1000)}, "good"),
        ({"harmless": corruptions(blur=110)}, "unknown"),
        ({"harmless": corruptions(blur=90)}, "unknown"),
        ({"harmless": corruptions(blur=130)}, "bad"),
        ({"fpr": 0.01}, "bad"),
        ({"fpr": 0.1, "harmless": corruptions(blur=150)}, "bad"),
        ({"harmless": None}, "unknown"),
        ({"harmless": None, "clean": rate("fpr", 200, 1000)}, "bad"),
    ],
)
def test_alarms_on_benign_images_are_held_to_twice_the_target(changes, grade):
    found = judged(**changes)
    assert found.alarms.grade == grade
    assert ("many alarms" in found.advice) == (grade == "bad")


def gate(folder, capsys, *required, **changes):
    """Run `bater verdict` on the metrics of `passing`, and return its exit code and its JSON."""
    usual = {"clean": {**rate("fpr", 50, 1000), "fpr_target": 0.05}, "model": {"accuracy": 0.9}}
    write_json(folder / "reports/metrics.json", versioned(passing(**usual | changes)))
    flags = [f"--require={each}" for each in required]
    # tests/project/test_gate.py tests the refusal of stale results.
    with patch("bater.cli.verdict.require_current_metrics"):
        code = main(["verdict", "--json", f"--metrics={folder / 'reports/metrics.json'}", *flags])
    return code, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("missed", [1, 4])
@pytest.mark.parametrize("question", ["off_the_shelf", "unseen", "overall"])
def test_the_worst_attack_decides_the_gate(tmp_path, capsys, missed, question):
    detect = {name: attack(0 if place < missed else 1000, fitted=0) for place, name in enumerate("abcde")}
    code, found = gate(tmp_path, capsys, f"{question}=mixed", detect=detect)
    assert (code, found["grade"]) == (1, "bad")


@pytest.mark.parametrize("page", ["README.md", "docs/verdict.md"])
def test_the_documented_gate_passes_only_a_run_that_says_yes(tmp_path, capsys, page):
    lines = (Path(__file__).parents[2] / page).read_text("utf-8").splitlines()
    line = next(line for line in lines if "--require" in line and "should I deploy this?" in line)
    required = re.findall(r"--require (\S+)", line)
    code, found = gate(tmp_path, capsys, *required, adaptive=adaptive(90))
    assert (code, found["answer"][:16]) == (1, "Not as a defence")
    assert gate(tmp_path, capsys, *required, harmless=corruptions(blur=400))[0] == 1
    assert gate(tmp_path, capsys, *required)[0] == 0


def test_an_attack_with_no_success_is_left_out_and_named(tmp_path, capsys):
    detect = {"pgd": attack(990), "cw": attack(600), "fgsm": attack(0, 0), "ead": attack(0, 0, fitted=0)}
    _, found = gate(tmp_path, capsys, detect=detect)
    assert found["off_the_shelf"]["answer"] == "In part: it catches 1 of 2 reliably."
    assert found["off_the_shelf"]["evidence"].endswith("Left out, with no success: FGSM and EAD.")
    assert found["unseen"]["grade"] == "unknown"


@pytest.mark.parametrize(
    ("changes", "grade", "cause"),
    [
        ({"model": {"accuracy": 0.11}}, "bad", "the classifier is near chance"),
        ({"model": {"accuracy": 0.52}, "effort": effort(2)}, "bad", "the classifier is near chance"),
        (
            {"detect": {"pgd": attack(0, 0), "cw": attack(0, 0)}},
            "unknown",
            "no off-the-shelf attack succeeded",
        ),
    ],
)
def test_a_collapsed_model_or_failed_attacks_earn_no_good_grade(tmp_path, capsys, changes, grade, cause):
    code, found = gate(tmp_path, capsys, "informed=mixed", **changes)
    assert (code, found["grade"]) == (1, grade)
    assert cause in found["answer"]
    assert {found[name]["grade"] for name in QUESTIONS} == {"unknown"}


@pytest.mark.parametrize(("accuracy", "classes"), [(None, 10), (0.3, 1000), (0.7, 2)])
def test_a_modest_or_unmeasured_accuracy_is_not_chance(tmp_path, capsys, accuracy, classes):
    assert (
        gate(tmp_path, capsys, "overall=good", model={"accuracy": accuracy}, effort=effort(classes))[0] == 0
    )
