"""The smaller experiments, as rows for the page's tables."""

from typing import Any

import pandas as pd

from bater.report.defences import defence_table
from bater.report.results import Results
from bater.report.smoothing import smoothing_tables

EVERY_CLASS = -1


def experiment_tables(results: Results) -> dict[str, Any]:
    """The table of each experiment that was run, keyed by the experiment's name."""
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
