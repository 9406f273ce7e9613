"""Grading whether the detector stops an adaptive attacker, and whether the attacks were strong enough."""

from collections.abc import Mapping

from scipy.special import bdtrc

from bater.report import criteria
from bater.report.criteria import Finding, Metrics
from bater.report.wording import fooled, in_255ths, listed, percent, target, title, with_interval
from bater.runtime.alarms import WITNESS
from bater.settings import ADAPTIVE_ATTACKS, CHOSEN_CLASS, FROM_SOURCE, MULTI_TARGETED, OTHER_ATTACKERS


def informed(metrics: Metrics, model_labelled: bool) -> Finding:
    """Grade the detector by its evasion rate under attacks that know it.

    A weak attack makes any detector look safe, so a low rate is graded good only if the attacks tried hard
    enough, converged and met no masked gradients. A high rate needs no such proof.
    """
    adaptive = metrics.get("adaptive", {})
    if adaptive.get("evasion") is None:
        return Finding("unknown", "Not measured.", "No such attack ran. Assume that one would get past it.")
    evidence = (
        f"{with_interval(adaptive, 'evasion')} of {adaptive['n']:,} images ended up "
        f"{fooled(model_labelled)} with no alarm, within L∞ {in_255ths(adaptive['eps'])}."
        f"{_chosen_class(adaptive)}"
    )
    if is_unsettled(adaptive):
        evidence += (
            f" Still rising: {percent(unsettled_share(adaptive))} evaded late in the search, or nearly did."
        )
    if adaptive["evasion_low"] > criteria.MOST_EVASION:
        return Finding("bad", "No.", evidence)
    if adaptive["evasion"] > criteria.MOST_EVASION:
        return Finding("bad", "Probably not.", evidence)
    if reason := _too_little_effort(metrics) or _signs_of_masking(adaptive) or _too_little_evidence(adaptive):
        return Finding("unknown", f"Cannot tell: {reason}.", evidence)
    if retried := _in_ten_tries(adaptive, evidence):
        return retried
    if _seldom_fooled(adaptive):
        evidence += " The classifier itself was seldom fooled, so the credit is mostly its own."
    return Finding("good", "It held against these attacks.", f"{evidence} A better attack may do more.")


def from_source(metrics: Metrics, model_labelled: bool) -> Finding:
    """Grade the detector by its evasion rate under an attacker who builds one of their own from the source.

    Whatever holds against one who has everything holds against this one too.
    """
    own = metrics.get("adaptive", {}).get(FROM_SOURCE)
    if own is None:
        return Finding("unknown", "Not measured.", "No such attack ran. Assume that one would get past it.")
    evidence = (
        f"In one try, {with_interval(own, 'evasion')} of {own['n']:,} images ended up "
        f"{fooled(model_labelled)} with no alarm.{_chosen_class(own)}"
    )
    if own["evasion"] > criteria.MOST_EVASION:
        return Finding(
            "bad", "No." if own["evasion_low"] > criteria.MOST_EVASION else "Probably not.", evidence
        )
    if own["evasion_high"] > criteria.MOST_EVASION:
        return Finding(
            "unknown", "Cannot tell: too few images were attacked. Raise adaptive.images.", evidence
        )
    floors = {name: criteria.LEAST_EFFORT[name] for name in ("steps", "restarts", "random_steps")}
    if low := _under(metrics["effort"], floors):
        return Finding("unknown", f"Cannot tell: {low}.", evidence)
    return _in_ten_tries(own, evidence) or Finding(
        "good", "It held against this attack.", f"{evidence} More images of their own may do more."
    )


def _in_ten_tries(attacker: Metrics, evidence: str) -> Finding | None:
    """Return a lower grade if the attacker may get past a randomised witness by sending images again."""
    if attacker.get("ten_tries_high", 0) <= criteria.MOST_EVASION:
        return None
    return Finding(
        "mixed", f"Only in one try: in ten, {with_interval(attacker, 'ten_tries')} get past it.", evidence
    )


def _chosen_class(attacker: Metrics) -> str:
    """Return a sentence on how often the attacker reached a class drawn at random, if that was measured."""
    if (own := attacker.get(CHOSEN_CLASS)) is None:
        return ""
    again = f", and {percent(own['ten_tries'])} in ten tries" if "ten_tries" in own else ""
    return f" A chosen class was reached on {with_interval(own, 'evasion')}{again}."


def _under(effort: Metrics, floors: Mapping[str, int]) -> str | None:
    if effort.get("other_threshold"):
        return "the attacks aimed at a lower threshold. Run the project with this rate and these images"
    low = [f"adaptive.{name} to {least}" for name, least in floors.items() if effort.get(name, least) < least]
    return f"the attacks tried too little. Raise {listed(low)}" if low else None


def adaptive_attacks(adaptive: Metrics) -> dict[str, Metrics]:
    """Return each attack's own metrics from the `adaptive` section, without the totals."""
    return {
        name: row
        for name, row in adaptive.items()
        if isinstance(row, Mapping) and name not in OTHER_ATTACKERS
    }


def unsettled_share(adaptive: Metrics) -> float:
    """Return the share of images that evaded late in a search, or were about to when the long run ended."""
    return (adaptive["late"] or 0) + (adaptive.get("improving") or 0)


def is_unsettled(adaptive: Metrics) -> bool:
    """Return whether evasion was still rising when the attacks stopped."""
    return adaptive["evasion"] != 1 and _exceeds(unsettled_share(adaptive), criteria.MOST_LATE, adaptive)


def gradient_free_p_value(adaptive: Metrics) -> float:
    """Return the p-value of McNemar's exact one-sided test that more images evade without gradients."""
    without, with_gradients = adaptive["only_without_gradients"], adaptive["only_with_gradients"]
    return float(bdtrc(without - 1, without + with_gradients, 0.5)) if without else 1.0


def _exceeds(share: float, limit: float, adaptive: Metrics) -> bool:
    return share > limit + 1e-9 and round(share * adaptive["n"]) > 1


def _too_little_effort(metrics: Metrics) -> str | None:
    if "effort" not in metrics:
        return "these metrics do not say how hard the attacks tried. Run `dvc repro` again"
    effort, adaptive = metrics["effort"], metrics["adaptive"]
    floors = criteria.LEAST_EFFORT | (criteria.LEAST_OUTSIDE_EFFORT if _seldom_fooled(adaptive) else {})
    floors = {
        name: min(least, effort["classes"] - 1) if name.endswith("targets") else least
        for name, least in floors.items()
    }
    needed = [*ADAPTIVE_ATTACKS, *[WITNESS] * effort.get(WITNESS, 0)]
    absent = [name for name in needed if name not in adaptive]
    if low := _under(effort, floors):
        return f"{low}. Add {listed(absent)} to adaptive.attacks" if absent else low
    if absent:
        return f"{listed([*map(title, absent)])} did not run. Add {listed(absent)} to adaptive.attacks"
    if not adaptive["eps"]:
        return "the attacks could not change a pixel. Raise attack.eps"
    if MULTI_TARGETED not in adaptive:
        return "no long run was made on the images that held. Raise adaptive.targets"
    return None


def _signs_of_masking(adaptive: Metrics) -> str | None:
    if (agreement := adaptive["gradient_agreement"] or 0) < criteria.LEAST_GRADIENT_AGREEMENT:
        return f"the gradients are masked. Their cosine with the effect of small changes is {agreement:.2f}"
    if gradient_free_p_value(adaptive) <= criteria.SIGNIFICANCE:
        return (
            f"the gradients may be masked. {adaptive['only_without_gradients']} images evaded only without "
            f"them, and {adaptive['only_with_gradients']} only with them"
        )
    if _exceeds(adaptive.get("missed", 0), criteria.MOST_MISSED, adaptive):
        return f"AutoAttack or transfer attacks found {percent(adaptive['missed'])} that the others missed"
    return None


def _too_little_evidence(adaptive: Metrics) -> str | None:
    if is_unsettled(adaptive):
        return "the attacks had not converged. Raise adaptive.long_steps"
    if adaptive["evasion_high"] > criteria.MOST_EVASION:
        return f"evasion may lie on either side of {target(criteria.MOST_EVASION)}. Raise adaptive.images"
    if _seldom_fooled(adaptive) and not all(name in adaptive for name in criteria.CONFIRMING):
        return (
            "the attacks seldom fooled the classifier, and AutoAttack has not confirmed that it is robust. "
            "Add apgd_targeted and square to adaptive.outside"
        )
    return None


def _seldom_fooled(adaptive: Metrics) -> bool:
    return all(row["robust_accuracy"] > criteria.MOSTLY for row in adaptive_attacks(adaptive).values())
