"""AUC class by class, where a class is the label of the source images."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bater.report.intervals import AUC, auc_panels, draw_ranked, draw_rows
from bater.report.results import Results
from bater.report.style import INK, line_style
from bater.report.wording import network_title, short_title

MOST_NAMED = 20
WEAKEST = 5


def classes_figure(results: Results) -> Figure:
    """The deployed detector's AUC for each class, with a panel for each attack."""
    rows = results.by_class
    panels = [
        (short_title(name), rows[rows["attack"] == name], line_style(name, results.attacks)["color"])
        for name in results.attacks
    ]
    return _figure(results, panels)


def networks_figure(results: Results) -> Figure:
    """The AUC for each class, with a panel each for the network and its deterministic baseline."""
    rows = results.experiments["networks"].groupby("network", sort=False)
    return _figure(results, [(f"{network_title(str(name))} network", own, INK) for name, own in rows])


def _figure(results: Results, panels: list[tuple[str, pd.DataFrame, str]]) -> Figure:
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
    """The pairs of class and attack with the lowest AUC.

    They are ranked by the interval's upper end, so that a class with one unlucky image does not head the
    list.
    """
    if results.by_class.empty or results.sparse_classes:
        return []
    known = results.by_class.dropna(subset="auc").sort_values(["auc_high", "auc"], kind="stable")
    return known.head(WEAKEST).to_dict("records")
