"""Score histograms, with the alarm's threshold."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from bater.evaluation.metrics import CLEAN, counted_scores
from bater.report.results import Results
from bater.report.shares import draw_shares
from bater.report.style import INK, SHADE, WIDTH, line_style
from bater.report.wording import number, percent, short_title

_BINS = 44
_MOST_TICKS = 9


def score_edges(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Bin edges, even in asinh(score). One is the threshold, so no bin mixes flagged and passed images."""
    offsets = np.arcsinh(np.append(scores.astype(float), threshold)) - np.arcsinh(threshold)
    step = np.ptp(offsets) / _BINS or 0.1
    steps = np.arange(np.floor(offsets.min() / step) - 1, np.ceil(offsets.max() / step) + 2)
    # Scores equal to the threshold pass, and a bin holds its left edge.
    return np.where(
        steps == 0, np.nextafter(threshold, np.inf), np.sinh(np.arcsinh(threshold) + steps * step)
    )


def draw_scores(axes: Axes, results: Results, attacks: Sequence[str] | None = None) -> None:
    """Overlay the score histograms of the clean images and of `attacks`, by default all of them."""
    sets, threshold = (
        [CLEAN, *(results.attacks if attacks is None else attacks)],
        results.calibration.threshold,
    )
    by_set = {name: scores for name, scores in counted_scores(results.scores).items() if name in sets}
    edges = score_edges(np.concatenate([np.empty(0), *by_set.values()]), threshold)
    draw_shares(axes, by_set, edges, results.attacks)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.15)
    _draw_scale(axes, edges, threshold)


def _draw_scale(axes: Axes, edges: np.ndarray, threshold: float) -> None:
    """Mark the threshold on an asinh axis, which is needed because blatant attacks score far above it."""
    axes.set_xscale("function", functions=(np.arcsinh, np.sinh))
    ticks = _ticks(edges[0], edges[-1])
    axes.set_xticks(ticks, [f"{tick:g}".replace("-", "\N{MINUS SIGN}") for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(edges[0], edges[-1])
    axes.axvline(threshold, color=INK, linewidth=1.2)
    for text, alignment, shift in (("← passes", "right", -4), ("alarm →", "left", 4)):
        place = (threshold, 1)
        axes.annotate(
            text, place, (shift, 0), ("data", "axes fraction"), "offset points", ha=alignment, va="top"
        )


def _ticks(low: float, high: float) -> list[float]:
    sizes = [first * 10.0**power for power in range(39) for first in (1, 3)]
    ticks = [tick for tick in sorted([0, *sizes, *(-size for size in sizes)]) if low <= tick <= high]
    if len(ticks) < 3:
        ticks = [tick for tick in MaxNLocator(5).tick_values(low, high) if low <= tick <= high]
    return ticks[:: len(ticks) // (_MOST_TICKS + 1) + 1]


def scores_figure(results: Results) -> Figure:
    """A histogram of scores for each set, each on its own row and scaled to its own highest bar."""
    by_set, threshold = counted_scores(results.scores), results.calibration.threshold
    edges = score_edges(np.concatenate([np.empty(0), *by_set.values()]), threshold)
    figure = Figure((WIDTH, 1 + 0.5 * len(results.counted)), layout="constrained")
    axes, labels = figure.subplots(), []
    for place, (name, rows) in enumerate(results.counted.items()):
        flagged = f"{percent(rows['flagged'].mean())} of {len(rows):,} flagged"
        labels.append(f"{short_title(name)}\n{flagged if len(rows) else 'none succeeded'}")
        if name in by_set:
            counts, colour = np.histogram(by_set[name], edges)[0], line_style(name, results.attacks)["color"]
            axes.stairs(0.85 * counts / counts.max() - place, edges, baseline=-place, fill=True, color=colour)
        axes.axhline(-place, color=SHADE, linewidth=0.6, zorder=0)
    _draw_scale(axes, edges, threshold)
    axes.set_yticks(0.4 - np.arange(len(labels)), labels, color=INK)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set(ylim=(1 - len(labels), 1.4), xlabel=f"score (asinh axis); the threshold is {number(threshold)}")
    return figure
