"""The plots of the evasion rate: against the adaptive attacks' steps, and against false alarms."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.evaluation.evasion import ALL, evasion_curves
from bater.report.results import Results
from bater.report.style import INK, MUTED, SHADE, WIDTH, line_style
from bater.report.wording import fooled, percent, title
from bater.settings import MULTI_TARGETED

# The axis ends at the first of these that holds the curves, so that a small rise is visible too.
_TOPS = (0.05, 0.2)


def _empty_plot(results: Results) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set_ylabel(f"{fooled(results.model_labelled)} with no alarm")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def evasion_figure(results: Results) -> Figure:
    """Plot the share of images that have evaded the detector against each adaptive attack's steps."""
    curves = evasion_curves(results.attempts)
    top = next((top for top in _TOPS if curves["evasion"].max() <= top), 1.0)
    figure, axes = _empty_plot(results)
    style: dict[str, Any]
    for name, points in curves.groupby("series", sort=False):
        reached = percent(points["evasion"].iloc[-1])
        if name == ALL:
            label = f"the first attacks together: {reached}"
            style = {"color": INK, "linewidth": 3, "zorder": 1.9}
        else:
            whose = f"and then {title(MULTI_TARGETED)}" if name == MULTI_TARGETED else title(str(name))
            label = f"{whose}: {reached} in {points['step'].iloc[-1]:,} steps"
            style = line_style(str(name), results.adaptive_attacks)
        axes.plot(points["share"], points["evasion"], label=label, drawstyle="steps-post", **style)
    axes.set(xlim=(0, 1), ylim=(-0.02 * top, 1.12 * top), xlabel="share of each attack's steps")
    figure.legend(loc="outside right center")
    return figure


def evasion_curve_figure(results: Results) -> Figure:
    """Plot the evasion rate, with its interval, against the false-alarm rate."""
    curve = results.experiments["evasion_curve"]
    figure, axes = _empty_plot(results)
    axes.fill_between(curve["fpr"], curve["evasion_low"], curve["evasion_high"], color=SHADE, linewidth=0)
    axes.plot(curve["fpr"], curve["evasion"], color=INK, marker="o", markersize=3, clip_on=False)
    axes.axvline(results.calibration.fpr, color=MUTED, linestyle=":")
    axes.set(xlim=(0, curve["fpr"].max()), ylim=(0, None), xlabel="share of clean images flagged")
    return figure
