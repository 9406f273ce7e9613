"""Which images are shown. Fixed rules choose them, so that none is picked for looking good."""

import numpy as np
import pandas as pd

from bater.evaluation.metrics import CLEAN
from bater.report.results import Results


def some_attacks(results: Results, most: int) -> list[str]:
    """For a figure with no room for all: the least caught, the most caught, and evenly between them."""
    if len(results.attacks) <= most:
        return results.attacks
    caught = {name: row["flagged"] for name, row in results.metrics["detect"].items() if row["n_adversarial"]}
    chosen = evenly(sorted(caught, key=caught.__getitem__), most)
    return [name for name in results.attacks if name in chosen]


def evenly(names: list[str], most: int) -> list[str]:
    """The first, the last, and at equal steps between them."""
    return [names[round(place)] for place in np.linspace(0, len(names) - 1, min(most, len(names)))]


def spread(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Order the rows by score, cut them into `count` equal parts, and take the middle one of each."""
    ordered = rows.sort_values(["score", "source"])
    if len(ordered) <= count:
        return ordered
    return ordered.iloc[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]


def typical_source(scores: pd.DataFrame) -> int:
    """Of the clean images on which the most attacks succeeded, the median by its best-hidden attack.

    Clean images that are misclassified or flagged are shown only if there is no other.
    """
    clean, attacked = scores[scores["set"] == CLEAN].set_index("source"), scores[scores["set"] != CLEAN]
    successes = attacked[attacked["adversarial"]].groupby("source")["score"]
    candidates = clean.assign(
        ordinary=clean["source_correct"] & ~clean["flagged"],
        successes=successes.size().reindex(clean.index, fill_value=0),
        copies=attacked.groupby("source").size().reindex(clean.index, fill_value=0),
        score=successes.min().reindex(clean.index).fillna(clean["score"]),
    ).reset_index()
    for most in ("ordinary", "successes", "copies"):
        candidates = candidates[candidates[most] == candidates[most].max()]
    return int(spread(candidates, 1)["source"].iloc[0])
