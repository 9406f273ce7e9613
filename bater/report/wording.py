"""Numbers and names as a reader sees them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

NO_FIGURE = "n/a"
_TITLES = {"clean": "clean", "cw": "C&W"}


def title(name: str) -> str:
    """Of the clean set or an attack."""
    return _TITLES.get(name, name.upper())


def percent(share: float | None) -> str:
    """Rounding never turns "nearly all" into all, nor "a few" into none."""
    if share is None or pd.isna(share):
        return NO_FIGURE
    if share in (0, 1):
        return f"{share:.0%}"
    text = f"{share:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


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
        lines.append(f"{title(name)} caught: {caught if row['n_adversarial'] else 'none succeeded'}")
    return "\n".join(lines)


def target(share: float) -> str:
    """A share that was set and not measured, so it is exact."""
    return f"{share * 100:g}%"


def auc(value: float | None) -> str:
    if value is None or pd.isna(value):
        return NO_FIGURE
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def in_255ths(change: float | None) -> str:
    return NO_FIGURE if change is None else f"{change * 255:.2f}".rstrip("0").rstrip(".") + "/255"


def number(value: float | None) -> str:
    return NO_FIGURE if value is None else f"{float(f'{value:.3g}'):g}"
