"""The run's accuracy and evasion beside those of the model before it was hardened."""

from typing import Any

from bater.report.defence_wording import BEFORE
from bater.report.results import Results
from bater.report.wording import percent

_ENDS = ("", "_low", "_high")


def before_and_after(results: Results) -> dict[str, dict[Any, Any]]:
    """Both sets of metrics under the same keys, or nothing if no defence is called `before`."""
    rows = results.experiments["defences"].to_dict("records") if results.ran("defences") else []
    before = next((row for row in rows if row["defence"] == BEFORE), None)
    if before is None:
        return {}
    metrics = results.metrics
    return {
        BEFORE: before | {f"accuracy{end}": before[f"clean_accuracy{end}"] for end in _ENDS},
        "after": {**metrics["model"], **metrics["clean"], **metrics["adaptive"]},
    }


def hardening_lines(results: Results) -> list[str]:
    if not (both := before_and_after(results)):
        return []
    changes = (
        f"{name} {' -> '.join(percent(row[name]) for row in both.values())}"
        for name in ("accuracy", "evasion")
    )
    return [f"before and after hardening: {', '.join(changes)}"]
