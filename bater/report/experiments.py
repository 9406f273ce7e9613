"""The optional experiments and the poisoning audits, as rows for the page's tables."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import pandas as pd

from bater.report.defences import defence_table
from bater.report.results import Results
from bater.report.smoothing import smoothing_tables
from bater.report.wording import title
from bater.settings.experiments import EVERY_ATTACK

EVERY_CLASS = -1


def experiment_tables(results: Results) -> dict[str, Any]:
    """Return the table of each experiment that was run, by the experiment's name."""
    shapes = {
        "networks": lambda rows: rows[rows["label"] == EVERY_CLASS].to_dict("records"),
        "passes": lambda rows: rows.sort_values("passes").to_dict("records"),
        "evasion_eps": lambda rows: rows.sort_values("eps").to_dict("records"),
        "noise_scales": _noise_table,
        "evasion_curve": lambda rows: rows.to_dict("records"),
        "smoothing": smoothing_tables,
        "defences": defence_table,
    }
    return {name: shape(results.experiments[name]) for name, shape in shapes.items() if results.ran(name)}


def _noise_table(rows: pd.DataFrame) -> dict[str, Any]:
    cells = {(row["layer"], row["scale"]): row for row in rows.to_dict("records")}
    return {
        "scales": sorted(set(rows["scale"])),
        "layers": list(dict.fromkeys(rows["layer"])),
        "cells": cells,
        "above": int((rows["ratio_low"] >= 1).sum()),
        "below": int((rows["ratio_high"] < 1).sum()),
    }


def audit_rows(results: Results) -> list[dict[Hashable, Any]]:
    """Return a row of the page's table for each poisoning audit that was run."""
    if not results.ran("audits"):
        return []
    return [
        {
            **row,
            "title": _audit_title(row["target"]),
            "changes": len(row["deleted"]) + len(row["repeated"]),
            "deleted": Counter(row["deleted"]),
            "repeated": Counter(row["repeated"]),
        }
        for row in results.experiments["audits"].to_dict("records")
    ]


def audit_lines(results: Results) -> list[str]:
    """Return a line for the terminal on each poisoning audit."""
    return [
        f"poisoning, {row['title']}: "
        + (
            f"{row['changes']} changed rows suffice"
            if row["reached"]
            else f"no way found within {row['budget']} changes"
        )
        for row in audit_rows(results)
    ]


def _audit_title(target: str) -> str:
    attack, _, source = target.partition("-")
    if source:
        return f"{title(attack)} image {source}"
    return "All attacks" if target == EVERY_ATTACK else title(attack)
