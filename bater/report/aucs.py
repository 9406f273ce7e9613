"""Figures and tables of AUCs with their intervals: class by class, and detector by detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bater.report.results import Results
from bater.report.style import INK, MUTED, SHADE, WIDTH, line_style
from bater.report.wording import network_title, short_title

MOST_NAMED = 20
WEAKEST = 5
ALL = "all"
AUC = ["auc", "auc_low", "auc_high"]
_MOST_COLUMNS = 4
# In inches.
_ROW, _ABOVE, _BELOW, _BETWEEN, _LETTER, _FOOT = 0.2, 0.35, 0.3, 0.22, 0.085, 0.25


def classes_figure(results: Results) -> Figure:
    """Plot the deployed detector's AUC for each class of source images, with a panel for each attack."""
    rows = results.by_class
    panels = [
        (short_title(name), rows[rows["attack"] == name], line_style(name, results.attacks)["color"])
        for name in results.attacks
    ]
    return _by_class_figure(results, panels)


def networks_figure(results: Results) -> Figure:
    """Plot BATer's AUC for each class, on the network and on its deterministic baseline."""
    rows = results.experiments["networks"].groupby("network", sort=False)
    return _by_class_figure(
        results, [(f"{network_title(str(name))} network", own, INK) for name, own in rows]
    )


def _by_class_figure(results: Results, panels: list[tuple[str, pd.DataFrame, str]]) -> Figure:
    labels = range(len(results.classes))
    frames = [rows.set_index("label").reindex(labels)[AUC].astype(float) for _, rows, _ in panels]
    named = len(labels) <= MOST_NAMED
    figure, places = auc_panels(
        [text for text, _, _ in panels],
        results.class_labels if named else [],
        pd.concat(frames)["auc_low"].min(),
        "" if named else "classes, the weakest on top",
    )
    for axes, rows, (_, _, colour) in zip(places, frames, panels, strict=True):
        (draw_rows if named else draw_ranked)(axes, rows, colour)
    return figure


def weakest_classes(results: Results) -> list[dict[Any, Any]]:
    """Return the few pairs of class and attack with the lowest AUC.

    They are ranked by the interval's upper end, so that a class with one unlucky image does not head the
    list.
    """
    if results.by_class.empty or results.sparse_classes:
        return []
    known = results.by_class.dropna(subset="auc").sort_values(["auc_high", "auc"], kind="stable")
    return known.head(WEAKEST).to_dict("records")


def deployed_name(results: Results) -> str:
    """Return the name under which the comparison lists the deployed detector."""
    return f"{results.description.method} (deployed)"


def aucs_by_detector(results: Results) -> dict[str, pd.DataFrame]:
    """Return each detector's AUC on each attack. The highest mean comes first, deployed or not."""
    rows = results.experiments["detectors"]
    frames = {deployed_name(results): pd.DataFrame.from_dict(dict(results.metrics["detect"]), orient="index")}
    for name, own in rows[rows["fitted_on"] == ALL].groupby("detector", sort=False):
        frames[str(name)] = own.set_index("attack")
    aucs = {
        name: own.reindex(index=results.sampled_attacks, columns=AUC).astype(float)
        for name, own in frames.items()
    }
    means = pd.Series({name: own["auc"].mean() for name, own in aucs.items()})
    return {name: aucs[name] for name in means.sort_values(ascending=False, kind="stable").index}


def comparison_rows(results: Results) -> list[dict[str, Any]]:
    """Return a table row for each detector, with its mean AUC, its worst, and its AUC on each attack."""
    rows = []
    for name, aucs in aucs_by_detector(results).items():
        known = aucs.dropna(subset="auc").sort_values("auc", kind="stable")
        rows.append(
            {
                "name": name,
                "deployed": name == deployed_name(results),
                "mean": known["auc"].mean(),
                "judged": len(known),
                "worst": {"attack": known.index[0], **known.iloc[0].to_dict()} if len(known) else None,
                "attacks": aucs.to_dict("records"),
            }
        )
    return rows


def transfer_tables(results: Results) -> dict[str, dict[str, list[dict[Any, Any]]]]:
    """Return the AUC on each attack, by detector and then by the one attack that it was fitted on."""
    rows = results.experiments["detectors"]
    return {
        str(name): {
            str(attack): row.set_index("attack").reindex(results.sampled_attacks)[AUC].to_dict("records")
            for attack, row in own.groupby("fitted_on", sort=False)
        }
        for name, own in rows[rows["fitted_on"] != ALL].groupby("detector", sort=False)
    }


def comparison_figure(results: Results) -> Figure:
    """Plot every compared detector's AUC, with a panel for each attack and the deployed detector shaded."""
    aucs = aucs_by_detector(results)
    deployed = list(aucs).index(deployed_name(results))
    lowest = pd.concat(aucs.values())["auc_low"].min()
    figure, panels = auc_panels([short_title(name) for name in results.sampled_attacks], list(aucs), lowest)
    for attack, axes in zip(results.sampled_attacks, panels, strict=True):
        rows = pd.DataFrame([own.loc[attack] for own in aucs.values()])
        colour = line_style(attack, results.attacks)["color"]
        axes.axhspan(deployed - 0.5, deployed + 0.5, color=INK, alpha=0.08, lw=0)
        draw_rows(axes, rows, colour)
    return figure


def auc_panels(
    titles: Sequence[str], labels: Sequence[str], lowest: float, y_label: str = ""
) -> tuple[Figure, list[Axes]]:
    """Create a figure with an empty AUC panel for each title, and in it a row for each label.

    Without labels, y runs from 0 to 1. The panels are placed by hand, as a layout engine takes seconds over a
    dozen of them.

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
