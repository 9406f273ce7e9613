"""Panels of AUCs with their intervals, on one shared scale."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bater.report.style import INK, MUTED, SHADE, WIDTH

AUC = ["auc", "auc_low", "auc_high"]
_MOST_COLUMNS = 4
# In inches.
_ROW, _ABOVE, _BELOW, _BETWEEN, _LETTER, _FOOT = 0.2, 0.35, 0.3, 0.22, 0.085, 0.25


def auc_panels(
    titles: Sequence[str], labels: Sequence[str], lowest: float, y_label: str = ""
) -> tuple[Figure, list[Axes]]:
    """An empty panel for each title, with a row for each label. Without labels, y runs from 0 to 1.

    The panels are placed by hand, as a layout engine takes seconds over a dozen of them.
    """
    lines = -(-len(titles) // _MOST_COLUMNS)
    columns = -(-len(titles) // lines)
    left = 0.3 + _LETTER * max(map(len, labels), default=2)
    width, height = (WIDTH - left) / columns, _ROW * max(len(labels) or 8, 3)
    total = lines * (_ABOVE + height + _BELOW) + _FOOT
    figure, panels = Figure((WIDTH, total)), []
    # The chance level is always in sight, so that a small gap does not look like a large one.
    start = float(np.fmin(lowest, 0.5)) - 0.03
    for place, text in enumerate(titles):
        line, column = divmod(place, columns)
        bottom = total - (line + 1) * (_ABOVE + height) - line * _BELOW
        box = (left + column * width) / WIDTH, bottom / total, (width - _BETWEEN) / WIDTH, height / total
        axes = figure.add_axes(box, xlim=(start, 1.02), ylim=(len(labels) - 0.5, -0.5) if labels else (0, 1))
        axes.set_title(text, fontweight="bold", fontsize=10, y=1)
        axes.set_yticks(range(len(labels)) if column == 0 else [], labels if column == 0 else [], color=INK)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.axvline(0.5, color=MUTED, linewidth=0.8, linestyle=":")
        axes.axvline(1, color=SHADE, linewidth=0.8)
        panels.append(axes)
    figure.text(0.5, 0.1 / total, "AUC, with its interval. The dotted line is chance.", ha="center")
    if y_label:
        figure.text(0.015, 0.5, y_label, rotation=90, va="center")
    return figure, panels


def _say_if_empty(axes: Axes, rows: pd.DataFrame) -> None:
    if rows["auc"].isna().all():
        axes.text(0.5, 0.5, "none succeeded", transform=axes.transAxes, ha="center", color=MUTED)


def draw_rows(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    """Draw one AUC with its interval on each row of the panel. A missing AUC leaves its row empty."""
    places = np.arange(len(rows))
    _say_if_empty(axes, rows)
    axes.hlines(places, rows["auc_low"], rows["auc_high"], color=colour, linewidth=2)
    axes.plot(rows["auc"], places, "o", color=colour, markeredgecolor=INK, markeredgewidth=0.6, ms=5)


def draw_ranked(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    """Draw more AUCs than can be labelled: as a curve with the lowest on top, and the intervals as a band."""
    ranked = rows.dropna(subset="auc").sort_values("auc", ascending=False, kind="stable")
    _say_if_empty(axes, rows)
    if len(ranked):
        edges = np.linspace(0, 1, len(ranked) + 1)
        values, low, high = (ranked[name].to_numpy() for name in AUC)
        axes.stairs(high, edges, baseline=low, fill=True, orientation="horizontal", color=colour, alpha=0.25)
        axes.stairs(values, edges, baseline=None, orientation="horizontal", color=colour, linewidth=2)
