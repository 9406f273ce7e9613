"""Numbers and names as a reader sees them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bater.settings import ADAPTIVE_ATTACKS, AUTOATTACK, TRANSFER

NO_VALUE = "n/a"
_AUTOATTACK_TITLES = {"apgd": "APGD", "apgd_targeted": "APGD-T", "fab": "FAB", "square": "Square"}
_TITLES: dict[str, str] = {
    "clean": "clean",
    "cw": "C&W",
    **{name: name.replace("_", "-") for name in ADAPTIVE_ATTACKS},
    **{AUTOATTACK + name: text for name, text in _AUTOATTACK_TITLES.items()},
}
_LONGEST_TITLE = 16


def title(name: str) -> str:
    """Of the clean set or an attack."""
    if name.startswith(TRANSFER):
        return f"transfer from {name.removeprefix(TRANSFER)}"
    return _TITLES.get(name, name.upper())


def short_title(name: str) -> str:
    """For a figure. Long names tend to differ at one end, so the middle goes."""
    text = title(name)
    return text if len(text) <= _LONGEST_TITLE else f"{text[:8]}…{text[9 - _LONGEST_TITLE :]}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def percent(share: float | None) -> str:
    """Rounding never turns "nearly all" into all, nor "a few" into none."""
    if share is None or pd.isna(share):
        return NO_VALUE
    if share in (0, 1):
        return f"{share:.0%}"
    text = f"{share:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def with_interval(figures: Mapping[str, Any], share: str) -> str:
    return "{} ({} to {})".format(*(percent(figures[share + end]) for end in ("", "_low", "_high")))


def headline(metrics: Mapping[str, Any]) -> str:
    """The figures that matter most, for the terminal."""
    lines = [
        f"accuracy: {percent(metrics['model']['accuracy'])}",
        f"false alarms: {percent(metrics['clean']['fpr'])} of {metrics['clean']['n']:,} clean images",
    ]
    for name, row in metrics["detect"].items():
        caught = (
            f"{percent(row['flagged'])} of {row['n_adversarial']:,} that succeeded, AUC {auc(row['auc'])}"
        )
        unseen = " (unseen)" if row.get("fitted") == 0 else ""
        lines.append(f"{title(name)}{unseen} caught: {caught if row['n_adversarial'] else 'none succeeded'}")
    adaptive, evasion = metrics.get("adaptive", {}), "not measured"
    if adaptive.get("evasion") is not None:
        evasion = f"at least {percent(adaptive['evasion'])} of {adaptive['n']:,} images"
    lines.append(f"evasion by attackers who know the detector: {evasion}")
    return "\n".join(lines)


def target(share: float) -> str:
    """A share that was set and not measured, so it is exact."""
    return f"{share * 100:g}%"


def auc(value: float | None) -> str:
    if value is None or pd.isna(value):
        return NO_VALUE
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def in_255ths(change: float | None) -> str:
    return (
        NO_VALUE
        if change is None or pd.isna(change)
        else f"{change * 255:.2f}".rstrip("0").rstrip(".") + "/255"
    )


def number(value: float | None) -> str:
    return NO_VALUE if value is None or pd.isna(value) else f"{float(f'{value:.3g}'):g}"
