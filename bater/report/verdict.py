"""Grading whether the detector should be deployed, from the metrics and by fixed criteria.

A yes must hold at the worse end of an interval, and a plain no at the better end. So a run on few images
earns neither.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from bater.report.criteria import (
    ALARM_ROOM,
    GRADES,
    MOST_ALARMS,
    MOSTLY,
    NOISE,
    RELIABLY,
    WIDEST_INTERVAL,
    Finding,
    Grade,
    Metrics,
    least_accuracy,
)
from bater.report.informed import from_source, informed
from bater.report.wording import corruption_title, in_255ths, listed, percent, target, title, with_interval
from bater.settings import FROM_SOURCE

OVERALL = "Should I deploy this?"
QUESTIONS = {
    "informed": "Does it stop an attacker who knows it?",
    "from_source": "And one who has only the source and the model?",
    "off_the_shelf": "Does it catch off-the-shelf attacks?",
    "unseen": "And those that it was not fitted on?",
    "noise": "Does it find more than noise?",
    "alarms": "Does it leave benign images alone?",
}
_STOPPED = {
    "good": "is mostly stopped",
    "mixed": "is stopped in part",
    "bad": "gets past",
    "unknown": "may get past",
}


@dataclass(frozen=True)
class Verdict:
    """The answer to whether to deploy a detector: a finding for each of QUESTIONS, and an overall grade.

    `flaw` is set where the run as a whole would flatter any detector. `attackers` says in words which of the
    three is stopped.
    """

    informed: Finding
    from_source: Finding
    off_the_shelf: Finding
    unseen: Finding
    noise: Finding
    alarms: Finding
    flaw: Finding | None = None
    attackers: str = ""

    @property
    def grade(self) -> Grade:
        return self._outcome()[0]

    @property
    def answer(self) -> str:
        return self._outcome()[1]

    @property
    def findings(self) -> dict[str, Finding]:
        return {name: getattr(self, name) for name in QUESTIONS}

    def as_json(self) -> dict[str, Any]:
        """Return the overall grade and answer, and each finding, as plain data."""
        findings = {name: asdict(found) for name, found in self.findings.items()}
        return {"grade": self.grade, "answer": self.answer, "attackers": self.attackers, **findings}

    def as_text(self) -> str:
        """Return each question with its grade, answer and evidence, and last the overall answer."""
        lines = [
            f"{QUESTIONS[name]} [{name}: {found.grade}]\n  {found.answer} {found.evidence}"
            for name, found in self.findings.items()
        ]
        return "\n".join([*lines, "", self.summary])

    @property
    def summary(self) -> str:
        return f"{OVERALL} {self.answer} {self.attackers} {self.advice}".rstrip()

    def _outcome(self) -> tuple[Grade, str]:
        if self.flaw and self.flaw.grade == "bad":
            return "bad", self.flaw.answer
        if self.off_the_shelf.grade == "bad":
            return "bad", "No: it misses even an attacker who ignores it."
        if self.informed.grade == "bad":
            return "bad", "Not as a defence: an attacker who knows it gets past it."
        if self.flaw:
            return self.flaw.grade, self.flaw.answer
        if self.off_the_shelf.grade == "unknown":
            return "unknown", "Not on this evidence: too few attacks succeeded to tell."
        if self.informed.grade == "unknown":
            return "unknown", "Not as a defence, on this evidence: an attacker who knows it may get past it."
        if any(
            part.grade != "good"
            for part in (self.informed, self.off_the_shelf, self.unseen, self.noise, self.alarms)
        ):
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
            self.flaw and self.flaw.evidence,
            uses.get(self.off_the_shelf.grade),
            self.unseen.grade == "bad" and "It missed an attack that it was not fitted on.",
            self.noise.grade == "bad" and "It may be no more than a noise detector.",
            self.noise.grade == "mixed" and "Random noise sets it off too.",
            self.alarms.grade == "bad" and "Expect many alarms on benign images.",
        ]
        return " ".join(sentence for sentence in sentences if sentence)


def verdict(metrics: Metrics, fpr: float, model_labelled: bool = False) -> Verdict:
    """Grade a run's detector by its metrics. `fpr` is the false-alarm rate that was aimed for.

    `model_labelled`, where the model's answers stand in for labels, changes only the wording.
    """
    unseen = {name: row for name, row in metrics["detect"].items() if is_unseen(row)}
    judged = Verdict(
        informed=informed(metrics, model_labelled),
        from_source=from_source(metrics, model_labelled),
        off_the_shelf=_catching(metrics["detect"], "No attack was run."),
        unseen=_catching(
            unseen, "To hold an attack out of the fitting, list it in detector.evaluation_only."
        ),
        noise=_noise(metrics),
        alarms=_alarms(metrics, fpr),
    )
    if flaw := _flaw(metrics, fpr):
        withheld: dict[str, Any] = {
            name: Finding("unknown", f"Cannot tell:{flaw.answer.partition(':')[2]}", found.evidence)
            for name, found in judged.findings.items()
            if found.grade in ("good", "mixed")
        }
        judged = replace(judged, flaw=flaw, **withheld)
    return replace(judged, attackers=_attackers(judged, metrics))


def _attackers(judged: Verdict, metrics: Metrics) -> str:
    """Return sentences on which of the three attackers is stopped, with how much each got through."""

    def outcome(found: Finding, own: Metrics) -> str:
        return _STOPPED[found.grade] + (
            "" if own.get("evasion") is None else f" ({percent(own['evasion'])} evade)"
        )

    adaptive = metrics.get("adaptive", {})
    missed = {name: 1 - row["flagged"] for name, row in metrics["detect"].items() if row["n_adversarial"]}
    graded = [name for name in missed if catch_grade(metrics["detect"][name]) != "unknown"]
    worst = max(graded or missed, key=missed.__getitem__, default=None)
    passing = f" ({percent(missed[worst])} of {title(worst)} passes)" if worst and missed[worst] else ""
    budget = "One" if adaptive.get("evasion") is None else f"Within L∞ {in_255ths(adaptive['eps'])}, one"
    return (
        f"An attacker who ignores it {_STOPPED[judged.off_the_shelf.grade]}{passing}. {budget} who has the "
        f"source {outcome(judged.from_source, adaptive.get(FROM_SOURCE, {}))}, and one who has everything "
        f"{outcome(judged.informed, adaptive)}."
        f"{' Only images of the protected classes were attacked.' if 'protected' in metrics else ''}"
    )


def _flaw(metrics: Metrics, fpr: float) -> Finding | None:
    """Return the overall answer, with its remedy, for a run in which any detector would look good."""
    accuracy, classes = metrics.get("model", {}).get("accuracy"), metrics.get("effort", {}).get("classes")
    if accuracy is not None and classes and accuracy < least_accuracy(classes):
        found = f"Its accuracy is {percent(accuracy)} on {classes:,} classes."
        return Finding(
            "bad", "No: the classifier is near chance.", f"{found} Check the labels and the training."
        )
    # Whatever flags enough clean images catches attacks too, and is hard to get past.
    if max(fpr, metrics["clean"]["fpr_low"]) > MOST_ALARMS:
        return Finding("bad", "No: it flags too many clean images.", "Lower detector.fpr.")
    if metrics.get("model", {}).get("gradients") == 0:
        remedy = "The model has no gradient. To attack it directly, give it as it was before its export."
        return Finding("unknown", "Not on this evidence: the attacks were made on another network.", remedy)
    if metrics["detect"] and not any(row["n_adversarial"] for row in metrics["detect"].values()):
        remedy = "Check that the classifier's answer depends on the image, and raise attack.eps."
        return Finding("unknown", "Not on this evidence: no off-the-shelf attack succeeded.", remedy)
    return None


def is_unseen(measured: Metrics) -> bool:
    """Return whether an attack's metrics say that the detector was not fitted on that attack."""
    return measured.get("fitted") == 0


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
    """Grade the detection of the attacks by the worst. One that never succeeded is left out, and named."""
    if not attacks:
        return Finding("unknown", "Not measured.", if_none)
    grades = {name: catch_grade(row) for name, row in attacks.items() if row["n_adversarial"]}
    few = [name for name in grades if grades[name] == "unknown"]
    counts = [f"{title(name)} ({attacks[name]['n_adversarial']})" for name in few]
    failed = [title(name) for name in attacks if name not in grades]
    notes = f" Too few successes to judge: {listed(counts)}." if few else ""
    notes += f" Left out, with no success: {listed(failed)}." if failed else ""
    if len(few) == len(grades):
        return Finding("unknown", "Cannot tell.", notes.strip())
    # A few successes that were mostly caught withhold a yes, but do not undo what the other attacks show.
    grades |= {name: "mixed" for name in few if attacks[name]["flagged"] >= MOSTLY}
    worst = min(grades, key=lambda name: (GRADES.index(grades[name]), attacks[name]["flagged"]))
    evidence = (
        f"Worst: {title(worst)}, caught in {with_interval(attacks[worst], 'flagged')} "
        f"of {attacks[worst]['n_adversarial']:,} successes.{notes}"
    )
    caught = f"it catches {[*grades.values()].count('good')} of {len(grades)} reliably."
    answers = {
        "good": f"Yes: {caught}",
        "mixed": f"In part: {caught}",
        "unknown": f"Cannot tell: it may miss {title(worst)}.",
        "bad": f"No: it misses {listed([title(name) for name in grades if grades[name] == 'bad'])}.",
    }
    return Finding(grades[worst], answers[grades[worst]], evidence)


def _noise(metrics: Metrics) -> Finding:
    """Grade whether the detector tells attacks from random noise of the same size."""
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
    """Grade the false alarms on clean and mildly corrupted images against the target `fpr`."""
    corruptions = {name: row for name, row in metrics.get("harmless", {}).items() if name != NOISE}
    evidence = (
        f"Clean images: {with_interval(metrics['clean'], 'fpr')} flagged, for a target of {target(fpr)}."
    )
    if corruptions:
        worst = max(corruptions, key=lambda name: corruptions[name]["fpr"])
        alarms = with_interval(corruptions[worst], "fpr")
        evidence += f" Worst mild corruption: {corruption_title(worst)}, {alarms}."
    rows, limit = [metrics["clean"], *corruptions.values()], min(ALARM_ROOM * fpr, MOST_ALARMS)
    if any(row["fpr_low"] > limit for row in rows):
        return Finding("bad", f"No: alarms pass {target(limit)}.", evidence)
    if not corruptions:
        return Finding("unknown", "Not measured on corrupted images.", evidence)
    if any(row["fpr_high"] > limit for row in rows):
        return Finding("unknown", f"Cannot tell: alarms may pass {target(limit)}.", evidence)
    return Finding("good", "Yes.", evidence)
