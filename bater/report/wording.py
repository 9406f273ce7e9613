"""Formatting the report's numbers and names."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bater.settings import ADAPTIVE_ATTACKS, AUTOATTACK, CHOSEN_CLASS, FROM_SOURCE, MULTI_TARGETED, TRANSFER

NO_VALUE = "n/a"
MODEL_LABELLED = (
    "The photos have no labels, so the model's own answers on the clean photos stand in for them. "
    "Accuracy was not measured, and an attack succeeds when it changes the answer."
)
_AUTOATTACK_TITLES = {"apgd": "APGD", "apgd_targeted": "APGD-T", "fab": "FAB", "square": "Square"}
_TITLES: dict[str, str] = {
    "clean": "clean",
    "cw": "C&W",
    "jpeg": "PGD through JPEG",
    "smooth": "smooth field",
    "colour": "colour change",
    "patch": "patch",
    "transfer": "transfer",
    "sparse_l1": "sparse L1",
    "sparse_l0": "sparse L0",
    **{name: name.replace("_", "-") for name in (*ADAPTIVE_ATTACKS, MULTI_TARGETED, "witness")},
    **{AUTOATTACK + name: text for name, text in _AUTOATTACK_TITLES.items()},
}
_LONGEST_TITLE = 16


def title(name: str) -> str:
    """Return the display name of the clean set or an attack. An unknown name is shown in capitals."""
    if name.startswith(TRANSFER):
        return f"transfer from {name.removeprefix(TRANSFER)}"
    return _TITLES.get(name, name.upper())


def network_title(mode: str) -> str:
    """Return the display name of a value of `model.mode`."""
    return {"bayesian": "Bayesian", "twin": "deterministic baseline"}.get(mode, mode)


def corruption_title(name: str) -> str:
    """Return a benign corruption's display name: jpeg_60 is "JPEG at quality 60"."""
    return re.sub(r"^jpeg_(\d+)$", r"JPEG at quality \1", name).replace("jpeg", "JPEG").replace("_", " ")


def fooled(model_labelled: bool) -> str:
    """Return the words for an image that fooled the model, which depend on whether it has a true label."""
    return "answered differently" if model_labelled else "misclassified"


def short_title(name: str) -> str:
    """Return the display name, shortened for a figure. The middle goes, as names tend to differ at an end."""
    text = title(name)
    return text if len(text) <= _LONGEST_TITLE else f"{text[:8]}…{text[9 - _LONGEST_TITLE :]}"


def listed(names: Sequence[str]) -> str:
    """Join names as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def percent(share: float | None) -> str:
    """Format a share as a percentage. Rounding never turns "nearly all" into 100%, nor "a few" into 0%."""
    if share is None or math.isnan(share):
        return NO_VALUE
    if share in (0, 1):
        return f"{share:.0%}"
    text = f"{share:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def with_interval(metrics: Mapping[str, Any], share: str) -> str:
    """Format the metric named `share` with its interval, as in "5.0% (4.1% to 6.0%)"."""
    return "{} ({} to {})".format(*(percent(metrics[share + end]) for end in ("", "_low", "_high")))


def headline(metrics: Mapping[str, Any], model_labelled: bool = False) -> str:
    """Return a few lines for the terminal on accuracy, false alarms, detection rates and evasion."""
    lines = [
        MODEL_LABELLED if model_labelled else f"accuracy: {percent(metrics['model']['accuracy'])}",
        f"false alarms: {percent(metrics['clean']['fpr'])} of {metrics['clean']['n']:,} clean images",
    ]
    of_bater = metrics.get("bater", {}).get("detect", {})
    for name, row in metrics["detect"].items():
        caught = (
            f"{percent(row['flagged'])} of {row['n_adversarial']:,} that succeeded, AUC {auc(row['auc'])}"
        )
        unseen = " (unseen)" if row.get("fitted") == 0 else ""
        if name in of_bater:
            caught += f"; BATer: {percent(of_bater[name]['flagged'])}, AUC {auc(of_bater[name]['auc'])}"
        lines.append(f"{title(name)}{unseen} caught: {caught if row['n_adversarial'] else 'none succeeded'}")
    if of_bater:
        lines.append("(BATer as published is told the attack. All other figures are the saved detector's.)")
    adaptive, evasion = metrics.get("adaptive", {}), "not measured"
    if adaptive.get("evasion") is not None:
        evasion = f"at least {percent(adaptive['evasion'])} of {adaptive['n']:,} images"
    lines.append(f"evasion by attackers who know the detector: {evasion}{_for_a_chosen_class(adaptive)}")
    if own := adaptive.get(FROM_SOURCE):
        evasion = f"at least {percent(own['evasion'])}{_for_a_chosen_class(own)}"
        lines.append(f"evasion by one who has only the source and the model: {evasion}")
    return "\n".join(lines)


def _for_a_chosen_class(attacker: Mapping[str, Any]) -> str:
    own = attacker.get(CHOSEN_CLASS)
    return f", and {percent(own['evasion'])} for a chosen class" if own else ""


def target(share: float) -> str:
    """Format a configured share as a percentage. It is exact, so it gets no fixed number of decimals."""
    return f"{share * 100:g}%"


def auc(value: float | None) -> str:
    """Format an AUC to three decimals, never rounded up to 1."""
    if value is None or math.isnan(value):
        return NO_VALUE
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def in_255ths(change: float | None) -> str:
    """Format a pixel change on the scale of [0, 1] in 8-bit levels, as in "8/255"."""
    return NO_VALUE if change is None or math.isnan(change) else f"{round(change * 255, 2):g}/255"


def number(value: float | None) -> str:
    """Format a number to three significant digits."""
    return NO_VALUE if value is None or math.isnan(value) else f"{float(f'{value:.3g}'):g}"
