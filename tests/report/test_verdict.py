import pytest

from bater.evaluation.roc import rate
from bater.report.verdict import verdict
from bater.settings import ADAPTIVE_ATTACKS


def attack(caught, of=1000, l2=6.0, fitted=1):
    return {
        **rate("flagged", caught, of),
        "n_adversarial": of,
        "l2_median": l2 if of else None,
        "fitted": fitted,
    }


def adaptive(evaded=5, of=100, late=0.0, attacks=ADAPTIVE_ATTACKS, robust=0.0, gradient_free=0.0):
    own = {
        name: {"evasion": gradient_free if name == "gradient_free" else 0.03, "robust_accuracy": robust}
        for name in attacks
    }
    return {**rate("evasion", evaded, of), "n": of, "eps": 0.3, "late": late, **own}


def confirmed(missed=0.0, square=0.01):
    """A network that is seldom fooled, with AutoAttack on the same images."""
    autoattack = {"outside_apgd_targeted": 0.03, "outside_square": square}
    rows = {name: {"evasion": evasion, "robust_accuracy": 0.9} for name, evasion in autoattack.items()}
    return adaptive(robust=0.9) | rows | {"missed": missed}


def corruptions(noise=60, blur=60, of=1000):
    return {"noise": rate("fpr", noise, of), "jpeg": rate("fpr", 0, of), "blur": rate("fpr", blur, of)}


def judged(fpr=0.05, **changes):
    """A detector that passes every test, but for the changes."""
    metrics = {
        "clean": rate("fpr", 50, 1000),
        "detect": {"pgd": attack(990), "cw": attack(900, l2=1.5, fitted=0)},
        "adaptive": adaptive(),
        "harmless": corruptions(),
    }
    return verdict({name: part for name, part in (metrics | changes).items() if part is not None}, fpr)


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
        (confirmed(square=0.04), "unknown", "masked"),
        (adaptive(gradient_free=0.04), "unknown", "masked"),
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
        ([attack(1000), attack(0)], "mixed"),
        ([attack(1000), attack(2, 2)], "mixed"),
    ],
)
def test_catching_goes_by_the_interval(attacks, grade):
    assert judged(detect=dict(zip("ab", attacks, strict=False))).off_the_shelf.grade == grade


def test_the_worst_attack_is_named_and_unseen_ones_are_judged_apart():
    found = judged(detect={"pgd": attack(1000), "ead": attack(100, fitted=0), "cw": attack(0, 2)})
    assert found.off_the_shelf.answer == "In part: it catches 1 of 3 reliably."
    assert found.off_the_shelf.evidence == (
        "Least caught: EAD, 10.0% (8.2% to 12.0%) of 1,000 successes. Too few successes to judge: C&W (2)."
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
        ({"harmless": None}, "unknown"),
        ({"harmless": None, "clean": rate("fpr", 200, 1000)}, "bad"),
    ],
)
def test_alarms_on_benign_images_are_held_to_twice_the_target(changes, grade):
    found = judged(**changes)
    assert found.alarms.grade == grade
    assert ("many alarms" in found.advice) == (grade == "bad")
