"""Choosing the images to show, by fixed criteria, so that none is picked for looking good."""

import numpy as np
import pandas as pd

from bater.evaluation.metrics import CLEAN
from bater.report.results import Results

_EXPLAINED_ATTACKS = 2


def some_attacks(results: Results, most: int, sampled: bool = False) -> list[str]:
    """Choose up to `most` attacks for a small figure: the least caught, the most, and some between."""
    attacks, rows = results.sampled_attacks if sampled else results.attacks, results.metrics["detect"]
    if len(attacks) <= most:
        return attacks
    caught = {name: rows[name]["flagged"] for name in attacks if rows[name]["n_adversarial"]}
    chosen = evenly(sorted(caught, key=caught.__getitem__), most)
    return [name for name in attacks if name in chosen]


def explained_images(results: Results) -> dict[str, np.ndarray]:
    """Return the flagged image with the median score of two attacks and of the clean set, by set name."""
    chosen = {}
    for name in [*some_attacks(results, _EXPLAINED_ATTACKS), CLEAN]:
        rows = results.counted[name]
        for source in spread(rows[rows["flagged"]], 1)["source"]:
            chosen[name] = results.images[name].with_sources([source])[source]
    return chosen


def evenly(names: list[str], most: int) -> list[str]:
    """Return up to `most` of the names: the first, the last, and others at equal steps between them."""
    return [names[round(place)] for place in np.linspace(0, len(names) - 1, min(most, len(names)))]


def spread(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Order the rows by score, cut them into `count` equal parts, and return the middle row of each."""
    ordered = rows.sort_values(["score", "source"])
    if len(ordered) <= count:
        return ordered
    return ordered.iloc[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]


def typical_source(scores: pd.DataFrame) -> int:
    """Return the id of a typical clean image, for the overview.

    Among the images on which the most attacks succeeded, it is the median by the score of its best-hidden
    attack. A clean image that is misclassified or flagged is chosen only if there is no other.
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
