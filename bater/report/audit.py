"""The detector's audits for poisoning, as rows for the page."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from bater.report.results import Results
from bater.report.wording import title
from bater.settings.experiments import EVERY_ATTACK


def audit_rows(results: Results) -> list[dict[Hashable, Any]]:
    """One row of the page's table for each poisoning audit, or none if no audit was run."""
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


def audit_lines(results: Results) -> list[str]:
    """One line for the terminal on each poisoning audit."""
    return [
        f"poisoning, {row['title']}: "
        + (
            f"{row['changes']} changed rows suffice"
            if row["reached"]
            else f"no way found within {row['budget']} changes"
        )
        for row in audit_rows(results)
    ]


def _title(target: str) -> str:
    attack, _, source = target.partition("-")
    if source:
        return f"{title(attack)} image {source}"
    return "All attacks" if target == EVERY_ATTACK else title(attack)
