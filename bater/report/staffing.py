"""What each false-alarm rate catches, and what it means for those who review the alarms."""

from typing import Any

import pandas as pd

from bater.evaluation.metrics import CLEAN
from bater.report.results import Results
from bater.report.wording import percent, target, title
from bater.runtime.rates import rate
from bater.settings import calibration_images_needed

RATES = (0.05, 0.01, 0.001)
# The traffic that the rates are turned into. Alarms grow in proportion.
UPLOADS, ATTACK_SHARE = 1_000_000, 0.001


def rate_rows(results: Results) -> list[dict[str, Any]]:
    """Return a row for each of RATES and for the detector's own, with thresholds from its calibration.

    A row has `lacking`, the further calibration images that its rate needs. If that is 0, it has the
    shares that are flagged, the `worst` attack, the `false_alarms` among UPLOADS, and the `precision` if
    ATTACK_SHARE of them are successes of that attack.
    """
    rows = []
    for fpr in sorted({*RATES, results.calibration.fpr}, reverse=True):
        lacking = max(0, calibration_images_needed(fpr) - len(results.calibration.scores))
        shares = {name: _flagged(scores, fpr) for name, scores in results.counted.items()}
        clean = shares.pop(CLEAN)
        row = {"fpr": fpr, "lacking": lacking, "clean": clean, "attacks": shares, "worst": None}
        caught = {name: each["flagged"] for name, each in shares.items() if each["flagged"] is not None}
        if caught and not lacking:
            # The target, since few clean images often give no alarm at all at a low rate.
            false, true = (1 - ATTACK_SHARE) * fpr, ATTACK_SHARE * min(caught.values())
            row |= {"worst": min(caught, key=caught.__getitem__), "precision": true / (true + false)}
        rows.append(row | {"false_alarms": round(UPLOADS * fpr)})
    return rows


def _flagged(scores: pd.DataFrame, fpr: float) -> dict[str, Any]:
    return rate("flagged", int((scores["p_value"] <= fpr + 1e-12).sum()), len(scores))


def rate_lines(results: Results) -> list[str]:
    """Return a line for the console on each rate."""
    lines = []
    for row in rate_rows(results):
        start = (
            f"set to {target(row['fpr'])} false alarms ({row['false_alarms']:,} a day in a million uploads):"
        )
        if row["lacking"]:
            lines.append(f"{start} needs {row['lacking']:,} more clean images in data.calibration")
        elif worst := row["worst"]:
            caught, clean = (percent(each["flagged"]) for each in (row["attacks"][worst], row["clean"]))
            lines.append(f"{start} least caught is {title(worst)}, {caught}; {clean} of clean images flagged")
    return lines
