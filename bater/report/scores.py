"""Plots of the detector's scores: their histograms beside the threshold, and the ROC curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter
from sklearn.metrics import roc_curve

from bater.evaluation.metrics import CLEAN, counted_scores
from bater.report.results import Results
from bater.report.style import INK, SHADE, WIDTH, line_style, log_ticks, say
from bater.report.wording import auc, number, percent, short_title, target

_BINS = 44
_MOST_TICKS = 9


def score_edges(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return histogram bin edges that are evenly spaced in asinh(score).

    One edge is the threshold, so that no bin mixes flagged and passed images.
    """
    offsets = np.arcsinh(np.append(scores.astype(float), threshold)) - np.arcsinh(threshold)
    step = np.ptp(offsets) / _BINS or 0.1
    steps = np.arange(np.floor(offsets.min() / step) - 1, np.ceil(offsets.max() / step) + 2)
    # Scores equal to the threshold pass, and a bin holds its left edge.
    return np.where(
        steps == 0, np.nextafter(threshold, np.inf), np.sinh(np.arcsinh(threshold) + steps * step)
    )


def draw_scores(axes: Axes, results: Results, attacks: Sequence[str]) -> None:
    """Overlay the score histograms of the clean images and of the successes of `attacks`."""
    sets, threshold = [CLEAN, *attacks], results.calibration.threshold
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
    """Plot a histogram of each set's scores, each on its own row and scaled to its own highest bar."""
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


def draw_shares(
    axes: Axes, by_set: Mapping[str, np.ndarray], edges: np.ndarray, attacks: Sequence[str]
) -> None:
    """Draw each set's histogram as shares of its size, so that small sets show beside large ones."""
    for name, values in by_set.items():
        if len(values):
            shares, style = np.histogram(values, edges)[0] / len(values), line_style(name, attacks)
            axes.stairs(shares, edges, fill=True, color=style["color"], alpha=0.3 if name == CLEAN else 0.12)
            # An outline along the empty bins would hide the other sets' tails.
            heights = np.repeat(np.pad(shares, 1), 2)[1:-1]
            beside_a_bar = np.repeat(np.pad(shares, (0, 1)) + np.pad(shares, (1, 0)) > 0, 2)
            axes.plot(
                np.repeat(edges, 2), np.where(beside_a_bar, heights, np.nan), label=short_title(name), **style
            )
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: target(share)))
    axes.set_ylabel("share of images")


def roc_figure(results: Results) -> Figure:
    """Plot each attack's ROC curve, on a linear and on a logarithmic axis of the false-alarm rate."""
    by_set = counted_scores(results.scores)
    clean = by_set.pop(CLEAN, None)
    if clean is None or not by_set:
        figure = Figure((WIDTH, 0.8))
        say(figure.subplots(), "none: no attack succeeded, so there is no ROC curve")
        return figure
    figure = Figure((WIDTH, 4.3 + 0.22 * ((len(results.attacks) + 4) // 3)), layout="constrained")
    whole, low = panels = figure.subplots(1, 2, sharey=True)
    chance = np.geomspace(0.5 / len(clean), 1, 100)
    for axes in panels:
        axes.plot(chance, chance, color=SHADE)
        axes.set_xlabel("clean images flagged")

    handles = []
    for attack in results.attacks:
        measured, style = results.metrics["detect"][attack], line_style(attack, results.attacks)
        if attack not in by_set:
            handles.append(Line2D([], [], label=f"{short_title(attack)}: none succeeded", **style))
            continue
        label = f"{short_title(attack)}: AUC {auc(measured['auc'])}, n = {measured['n_adversarial']:,}"
        handles.append(Line2D([], [], label=label, **style))
        is_attack = np.repeat([0, 1], [len(clean), len(by_set[attack])])
        fpr, tpr, _ = roc_curve(is_attack, np.concatenate([clean, by_set[attack]]))
        for axes in panels:
            axes.plot(fpr, tpr, **style)
            alarm = results.metrics["clean"]["fpr"], measured["flagged"]
            axes.plot(*alarm, "o", color=style["color"], markeredgecolor=INK, zorder=3)
    handles.append(Line2D([], [], color=SHADE, label="chance"))
    handles.append(Line2D([], [], color=INK, marker="o", fillstyle="none", ls="", label="the deployed alarm"))

    whole.set(title="All thresholds", xlim=(-0.02, 1), ylim=(0, 1.03), ylabel="successful attacks flagged")
    whole.xaxis.set_major_formatter(PercentFormatter(1))
    whole.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        handles=handles, loc="outside lower center", ncols=3, fontsize=9, columnspacing=1.2, handlelength=2.6
    )
    low.set(title="The same, on a log axis", xscale="log", xlim=(chance[0], 1))
    log_ticks(low.xaxis, as_percent=True)
    return figure
