"""Score histograms, with the alarm's threshold."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from bater.evaluation.curves import counted_scores
from bater.report.results import Results
from bater.report.shares import draw_shares
from bater.report.style import INK, WIDTH
from bater.report.wording import number, percent, title

_BINS = 44
_MOST_TICKS = 9


def score_edges(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Even steps of asinh(score). One edge is the threshold, so no bar mixes the two verdicts."""
    offsets = np.arcsinh(np.append(scores.astype(float), threshold)) - np.arcsinh(threshold)
    step = np.ptp(offsets) / _BINS or 0.1
    steps = np.arange(np.floor(offsets.min() / step) - 1, np.ceil(offsets.max() / step) + 2)
    # Scores equal to the threshold pass, and a bin holds its left edge.
    return np.where(
        steps == 0, np.nextafter(threshold, np.inf), np.sinh(np.arcsinh(threshold) + steps * step)
    )


def draw_scores(axes: Axes, results: Results) -> None:
    """On an asinh axis, because blatant attacks score far above the range where the alarm is decided."""
    by_set, threshold = counted_scores(results.scores), results.calibration.threshold
    edges = score_edges(np.concatenate([np.empty(0), *by_set.values()]), threshold)
    axes.set_xscale("function", functions=(np.arcsinh, np.sinh))
    draw_shares(axes, by_set, edges, results.attacks)
    ticks = _ticks(edges[0], edges[-1])
    axes.set_xticks(ticks, [f"{tick:g}".replace("-", "\N{MINUS SIGN}") for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, axes.get_ylim()[1] * 1.15))
    axes.axvline(threshold, color=INK, linewidth=1.2)
    for text, side, shift in (("← passes", "right", -4), ("alarm →", "left", 4)):
        place = (threshold, 1)
        axes.annotate(text, place, (shift, 0), ("data", "axes fraction"), "offset points", ha=side, va="top")


def _ticks(low: float, high: float) -> list[float]:
    sizes = [first * 10.0**power for power in range(39) for first in (1, 3)]
    ticks = [tick for tick in sorted([0, *sizes, *(-size for size in sizes)]) if low <= tick <= high]
    if len(ticks) < 3:
        ticks = [tick for tick in MaxNLocator(5).tick_values(low, high) if low <= tick <= high]
    return ticks[:: len(ticks) // (_MOST_TICKS + 1) + 1]


def scores_figure(results: Results) -> Figure:
    figure = Figure((WIDTH, 3.8), layout="constrained")
    axes = figure.subplots()
    draw_scores(axes, results)
    axes.set_xlabel(f"score (asinh axis); the threshold is {number(results.calibration.threshold)}")
    labels = {
        title(name): f"{title(name)}: {percent(rows['flagged'].mean())} of {len(rows):,} flagged"
        for name, rows in results.counted.items()
    }
    handles, titles = axes.get_legend_handles_labels()
    figure.legend(handles, [labels[name] for name in titles], loc="outside upper center", ncols=2)
    return figure
