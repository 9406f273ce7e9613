"""Whether the detector should be deployed, decided from the metrics by fixed criteria.

A yes must hold at the worse end of an interval, and a plain no at the better end. So a run on few images
earns neither.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bater.report.wording import (
    corruption_title,
    fooled,
    in_255ths,
    listed,
    percent,
    target,
    title,
    with_interval,
)
from bater.settings import ADAPTIVE_ATTACKS, AUTOATTACK

# The largest shares of images that may evade: in all, only in the last half of the attacks' steps,
# and only under AutoAttack or transfer attacks.
MOST_EVASION = 0.2
MOST_LATE = 0.01
MOST_MISSED = 0.02
# Shares of images: what counts as reliably, and as most of the time.
RELIABLY, MOSTLY = 0.8, 0.5
# A wider interval of the detection rate means too few successful attacks to judge.
WIDEST_INTERVAL = 0.3
# Alarms on benign images may reach this multiple of the target.
ALARM_ROOM = 2
NOISE = "noise"
# Where the adaptive attacks seldom fool the classifier, these must confirm that it is hard to fool.
CONFIRMING = (f"{AUTOATTACK}apgd_targeted", f"{AUTOATTACK}square")
_WITHOUT_GRADIENTS = ("gradient_free", f"{AUTOATTACK}square")

Grade = Literal["good", "mixed", "bad", "unknown"]
Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    """The answer to one question about the detector, with its grade and the results behind it."""

    grade: Grade
    answer: str
    evidence: str


@dataclass(frozen=True)
class Verdict:
    """The findings on five questions, and the overall grade and answer that follow from them.

    `informed`: does the detector stop an attacker who knows it? `off_the_shelf`: does it catch attacks on the
    classifier alone? `unseen`: and those that it was not fitted on? `noise`: does it detect more than random
    noise? `alarms`: does it leave benign images alone?
    """

    informed: Finding
    off_the_shelf: Finding
    unseen: Finding
    noise: Finding
    alarms: Finding

    @property
    def grade(self) -> Grade:
        return self._outcome()[0]

    @property
    def answer(self) -> str:
        return self._outcome()[1]

    def _outcome(self) -> tuple[Grade, str]:
        if self.off_the_shelf.grade == "bad":
            return "bad", "No: it misses even attackers who ignore it."
        if self.informed.grade == "bad":
            return "bad", "Not as a defence: an attacker who knows it gets past it."
        if self.off_the_shelf.grade == "unknown":
            return "unknown", "Not on this evidence: too few attacks succeeded to tell."
        if self.informed.grade == "unknown":
            return "unknown", "Not as a defence, on this evidence: an attacker who knows it may get past it."
        if any(part.grade != "good" for part in (self.off_the_shelf, self.unseen, self.noise, self.alarms)):
            return (
                "mixed",
                "Only with care: it held against attackers who know it, but not every test passed.",
            )
        return "good", "Yes, as one safeguard among others: it passed every test here."

    @property
    def advice(self) -> str:
        """A few sentences on what the detector is still good for, and on its drawbacks."""
        uses = {
            "good": "It is useful against the off-the-shelf attacks that were tried.",
            "mixed": "It is of some use against off-the-shelf attacks.",
        }
        sentences = [
            uses.get(self.off_the_shelf.grade),
            self.unseen.grade == "bad" and "It missed the attacks that it was not fitted on.",
            self.noise.grade == "bad" and "It may be no more than a noise detector.",
            self.noise.grade == "mixed" and "Random noise sets it off too.",
            self.alarms.grade == "bad" and "Expect many alarms on benign images.",
        ]
        return " ".join(sentence for sentence in sentences if sentence)


def verdict(metrics: Metrics, fpr: float, model_labelled: bool = False) -> Verdict:
    """Judge a run by its metrics. `fpr` is the false-alarm rate that was aimed for.

    `model_labelled`, where the model's answers stand in for labels, changes only the wording.
    """
    unseen = {name: row for name, row in metrics["detect"].items() if is_unseen(row)}
    return Verdict(
        informed=_informed(metrics.get("adaptive", {}), model_labelled),
        off_the_shelf=_catching(metrics["detect"], "No attack was run."),
        unseen=_catching(
            unseen, "To hold an attack out of the fitting, list it in detector.evaluation_only."
        ),
        noise=_noise(metrics),
        alarms=_alarms(metrics, fpr),
    )


def is_unseen(measured: Metrics) -> bool:
    """Whether an attack's metrics say that the detector was not fitted on it."""
    return measured.get("fitted") == 0


def adaptive_attacks(adaptive: Metrics) -> dict[str, Metrics]:
    """Each attack's own metrics from the `adaptive` section, without the totals."""
    return {name: row for name, row in adaptive.items() if isinstance(row, Mapping)}


def is_unsettled(adaptive: Metrics) -> bool:
    """Whether evasion was still rising when the attacks stopped."""
    return (adaptive["late"] or 0) > MOST_LATE


def _informed(adaptive: Metrics, model_labelled: bool) -> Finding:
    if adaptive.get("evasion") is None:
        return Finding("unknown", "Not measured.", "No such attack ran. Assume that one would get past it.")
    evidence = (
        f"{with_interval(adaptive, 'evasion')} of {adaptive['n']:,} images ended up "
        f"{fooled(model_labelled)} with no alarm, within L∞ {in_255ths(adaptive['eps'])}."
    )
    if is_unsettled(adaptive):
        evidence += f" Still rising: the last half of the steps added {percent(adaptive['late'])}."
    if adaptive["evasion_low"] > MOST_EVASION:
        return Finding("bad", "No.", evidence)
    if adaptive["evasion"] > MOST_EVASION:
        return Finding("bad", "Probably not.", evidence)
    if reason := _reason_to_distrust(adaptive):
        return Finding("unknown", f"Cannot tell: {reason}.", evidence)
    if _seldom_fooled(adaptive):
        evidence += " The classifier itself was seldom fooled, so the credit is mostly its own."
    return Finding("good", "It held against these attacks.", f"{evidence} A better attack may do more.")


def _reason_to_distrust(adaptive: Metrics) -> str | None:
    """Why a low evasion rate cannot be believed, or None. A weak attack makes any detector look safe."""
    attacks = adaptive_attacks(adaptive)
    if is_unsettled(adaptive):
        return "the attacks had not converged"
    if adaptive["evasion_high"] > MOST_EVASION:
        return f"evasion may lie on either side of {target(MOST_EVASION)}"
    if absent := [title(name) for name in ADAPTIVE_ATTACKS if name not in attacks]:
        return f"{listed(absent)} did not run"
    if adaptive.get("missed", 0) > MOST_MISSED:
        return f"AutoAttack or transfer attacks found {percent(adaptive['missed'])} that the others missed"
    if _seldom_fooled(adaptive) and not all(name in attacks for name in CONFIRMING):
        return "the attacks seldom fooled the classifier, and AutoAttack has not confirmed that it is robust"
    gradient_free = max(attacks.pop(name)["evasion"] for name in _WITHOUT_GRADIENTS if name in attacks)
    if gradient_free > max(row["evasion"] for row in attacks.values()):
        return "a gradient-free attack did best, so the gradients may be masked"
    return None


def _seldom_fooled(adaptive: Metrics) -> bool:
    return all(row["robust_accuracy"] > MOSTLY for row in adaptive_attacks(adaptive).values())


def catch_grade(measured: Metrics) -> Grade:
    """Grade how reliably one off-the-shelf attack is caught, by the interval of its detection rate."""
    if not measured["n_adversarial"]:
        return "unknown"
    low, high = measured["flagged_low"], measured["flagged_high"]
    if low >= RELIABLY:
        return "good"
    if high < MOSTLY:
        return "bad"
    return "unknown" if high - low > WIDEST_INTERVAL else "mixed"


def _catching(attacks: Mapping[str, Metrics], if_none: str) -> Finding:
    if not attacks:
        return Finding("unknown", "Not measured.", if_none)
    grades = {name: catch_grade(row) for name, row in attacks.items()}
    judged = [name for name in attacks if grades[name] != "unknown"]
    few = [f"{title(name)} ({attacks[name]['n_adversarial']})" for name in attacks if name not in judged]
    too_few = f" Too few successes to judge: {listed(few)}." if few else ""
    if not judged:
        return Finding("unknown", "Cannot tell.", too_few.strip())
    worst = min(judged, key=lambda name: attacks[name]["flagged"])
    evidence = (
        f"Least caught: {title(worst)}, {with_interval(attacks[worst], 'flagged')} "
        f"of {attacks[worst]['n_adversarial']:,} successes.{too_few}"
    )
    caught = sum(grade == "good" for grade in grades.values())
    if caught == len(attacks):
        return Finding("good", f"Yes: it catches {caught} of {caught} reliably.", evidence)
    if all(grades[name] == "bad" for name in judged):
        return Finding("bad", "No.", evidence)
    return Finding("mixed", f"In part: it catches {caught} of {len(attacks)} reliably.", evidence)


def _noise(metrics: Metrics) -> Finding:
    noise = metrics.get("harmless", {}).get(NOISE)
    if not noise:
        return Finding("unknown", "Not measured.", "No image with random noise was scanned.")
    evidence = (
        f"Random noise of the attacks' size raises the alarm on {with_interval(noise, 'fpr')} of images."
    )
    attacks = {name: row for name, row in metrics["detect"].items() if catch_grade(row) != "unknown"}
    if not attacks:
        return Finding("unknown", "Cannot tell.", f"{evidence} Too few attacks succeeded to compare.")
    if noise["fpr_high"] < MOSTLY:
        if any(row["flagged_low"] > max(noise["fpr_high"], MOSTLY) for row in attacks.values()):
            return Finding("good", "Yes.", evidence)
        return Finding("unknown", "Cannot tell.", f"{evidence} No attack is surely caught most of the time.")

    # FGSM and PGD move nearly every pixel by eps, as the noise does. Catching them then shows nothing.
    size = max((metrics["detect"].get(name, {}).get("l2_median") or 0) for name in ("fgsm", "pgd"))
    small = [name for name, row in attacks.items() if row["l2_median"] < size / 2]
    if small:
        best = max(small, key=lambda name: attacks[name]["flagged_low"])
        evidence += (
            f" Of the attacks under half that size, the most caught is {title(best)}: "
            f"{with_interval(attacks[best], 'flagged')}."
        )
        if attacks[best]["flagged_low"] >= MOSTLY:
            evidence += " Noise as faint as that was not tried."
            return Finding("mixed", "Perhaps, but noise alone sets it off.", evidence)
    else:
        evidence += " No attack under half that size succeeded often enough to show more."
    if noise["fpr_low"] >= MOSTLY:
        return Finding("bad", "Nothing here shows that it does.", evidence)
    return Finding("unknown", "Cannot tell.", evidence)


def _alarms(metrics: Metrics, fpr: float) -> Finding:
    corruptions = {name: row for name, row in metrics.get("harmless", {}).items() if name != NOISE}
    evidence = (
        f"Clean images: {with_interval(metrics['clean'], 'fpr')} flagged, for a target of {target(fpr)}."
    )
    if corruptions:
        worst = max(corruptions, key=lambda name: corruptions[name]["fpr"])
        alarms = with_interval(corruptions[worst], "fpr")
        evidence += f" Worst benign corruption: {corruption_title(worst)}, {alarms}."
    rows = [metrics["clean"], *corruptions.values()]
    if any(row["fpr_low"] > ALARM_ROOM * fpr for row in rows):
        return Finding("bad", "No.", evidence)
    if not corruptions:
        return Finding("unknown", "Not measured on corrupted images.", evidence)
    if any(row["fpr_high"] > ALARM_ROOM * fpr for row in rows):
        return Finding("unknown", f"Cannot tell: alarms may pass {target(ALARM_ROOM * fpr)}.", evidence)
    return Finding("good", "Yes.", evidence)
