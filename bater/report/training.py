"""Figures of the network's training: its curves, its weights' deviations, and its calibration."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.evaluation.metrics import CLEAN
from bater.evaluation.predictive import calibration_error, reliability
from bater.report.results import Results
from bater.report.style import INK, MUTED, WIDTH, log_ticks

_IN_A_ROW = 3
_TITLES = {
    "loss": "Loss (NLL + weighted KL)",
    "nll": "Negative log-likelihood",
    "accuracy": "Accuracy",
    "validation_accuracy": "Held-back images",
    "validation_robust_accuracy": "The same, under PGD",
}
# Deviations that changed by less than this factor, in most layers, are still those of the start.
LEAST_MOVEMENT = 1.5
_MOST_NAMED, _LONGEST_NAME = 16, 24


def training_figure(results: Results) -> Figure:
    """Plot each recorded loss and accuracy against the epoch."""
    series = list(results.training.groupby("series", sort=False))
    rows = math.ceil(len(series) / _IN_A_ROW)
    figure = Figure((WIDTH, 2.8 * rows), layout="constrained")
    for place, (name, points) in enumerate(series, 1):
        axes = figure.add_subplot(rows, min(len(series), _IN_A_ROW), place)
        axes.plot(points["epoch"], points["value"], color=INK, marker="o", markevery=[-1], clip_on=False)
        axes.set(title=_TITLES.get(str(name), name), xlabel="epoch", xlim=(0, None))
        if str(name).endswith("accuracy"):
            axes.set_ylim(0, 1)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(bottom=min(0, points["value"].min()))
    return figure


def was_trained(results: Results) -> bool:
    """Return whether the network has weight deviations, was trained, and has true labels to be judged by."""
    return bool(len(results.deviations) and len(results.training)) and not results.model_labelled


def posterior_summary(results: Results) -> dict[str, Any]:
    """Return how far training moved the weights' deviations, and how well the network is calibrated."""
    if not was_trained(results):
        return {}
    moved = float(results.deviations["moved"].median())
    return {
        "moved": moved,
        "never_moved": moved < LEAST_MOVEMENT,
        "calibration_error": calibration_error(_reliability(results)),
        "spread": results.spread,
    }


def _reliability(results: Results) -> pd.DataFrame:
    clean = results.counted[CLEAN]
    return reliability(clean["confidence"].to_numpy(), clean["source_correct"].to_numpy())


def posterior_figure(results: Results) -> Figure:
    """Plot the weights' standard deviations by layer, beside the network's reliability diagram."""
    figure = Figure((WIDTH, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    layers, places = results.deviations, np.arange(len(results.deviations))
    left.hlines(places, layers["low"], layers["high"], color=INK)
    left.plot(layers["median"], places, "o", color=INK, markersize=4, label="learned")
    left.plot(layers["start"], places, "x", color=MUTED, label="start")
    named = places[:: -(-len(places) // _MOST_NAMED)]
    left.set_yticks(named, [name[-_LONGEST_NAME:] for name in layers["layer"].iloc[named]])
    left.set(title="The weights' deviations", xscale="log", ylim=(len(places) - 0.5, -0.5))
    left.set_xlim(
        min(layers["low"].min(), layers["start"].min()) / 2,
        2 * max(layers["high"].max(), layers["start"].max()),
    )
    log_ticks(left.xaxis)
    figure.legend(loc="outside lower left", ncols=2)

    bins = _reliability(results)
    right.plot([0, 1], [0, 1], color=MUTED, linestyle=":")
    right.scatter(
        bins["confidence"], bins["accuracy"], 10 + 200 * bins["n"] / bins["n"].sum(), INK, clip_on=False
    )
    right.set(title="Calibration", xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    right.xaxis.set_major_formatter(PercentFormatter(1))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
