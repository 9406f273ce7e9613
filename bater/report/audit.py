"""The detector's audits for poisoning, as rows for the page."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from bater.report.results import Results
from bater.report.wording import title

_EVERY_ATTACK = "detection"


def audit_rows(results: Results) -> list[dict[Hashable, Any]]:
    """Empty where no audit was run."""
    if not results.ran("audits"):
        return []
    return [
        {
            **row,
            "title": _title(row["target"]),
            "changes": len(row["deleted"]) + len(row["repeated"]),
            "deleted": Counter(row["deleted"]),
            "repeated": Counter(row["repeated"]),
        }
        for row in results.experiments["audits"].to_dict("records")
    ]


def _title(target: str) -> str:
    attack, _, source = target.partition("-")
    if source:
        return f"{title(attack)} image {source}"
    return "All attacks" if target == _EVERY_ATTACK else title(attack)
