"""The comparison between defences: its table's rows, and its curves against the L2 budget."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.report.criteria import least_accuracy
from bater.report.defence_wording import BEFORE
from bater.report.results import Results
from bater.report.style import WIDTH, line_style, log_ticks
from bater.report.wording import percent

CLEAN = "clean"
# The attack, the metric and the title of each panel.
_PANELS = (
    ("pgd", "accuracy", "Accuracy under PGD"),
    ("pgd_plus", "accuracy", "Accuracy under PGD+"),
    ("entropy", "selective", "Selective accuracy"),
    ("pgd", "nll", "NLL under PGD"),
    ("pgd_plus", "nll", "NLL under PGD+"),
)
_MOST_IN_A_COLUMN = 10


def defence_table(rows: pd.DataFrame) -> dict[str, Any]:
    """The data for the page's tables of defences.

    Each entry of `defences` holds the clean metrics, and under `attacked` those for each attack and eps.
    """
    defences = []
    for _, own in rows.groupby("defence", sort=False):
        clean, *attacked = own.sort_values("eps", kind="stable").to_dict("records")
        defences.append({**clean, "attacked": attacked})
    return {"defences": defences, "eps": sorted(set(rows["eps"]) - {0}), "selective": "selective" in rows}


def near_chance(results: Results) -> list[str]:
    """The defences whose clean accuracy is near chance, because their training collapsed.

    A constant prediction is hard to attack, so such a defence may look like the best.
    """
    if not results.ran("defences"):
        return []
    rows = results.experiments["defences"]
    return list(rows["defence"][rows["clean_accuracy"] < least_accuracy(len(results.classes))].unique())


def defence_lines(results: Results) -> list[str]:
    """One line for the terminal on each defence, with its clean accuracy and its evasion rate."""
    if not results.ran("defences"):
        return []
    return [
        f"defence {row['defence']}: accuracy {percent(row['clean_accuracy'])}, "
        f"evasion {percent(row['evasion'])}"
        + " (near chance: it learnt next to nothing)"
        * (row["defence"] in near_chance(results))
        for row in defence_table(results.experiments["defences"])["defences"]
        if row["defence"] != BEFORE or BEFORE in near_chance(results)
    ]


def defences_figure(results: Results) -> Figure:
    rows = results.experiments["defences"]
    names = list(dict.fromkeys(rows["defence"]))
    figure = Figure((WIDTH, 6.2), layout="constrained")
    *grid, key = figure.subplots(2, 3).flat
    for axes, (attack, column, title) in zip(grid, _PANELS, strict=True):
        if column not in rows:
            axes.set_axis_off()
            continue
        for name in names:
            own = rows[(rows["defence"] == name) & rows["attack"].isin([CLEAN, attack])].sort_values("eps")
            axes.plot(
                own["eps"], own[column], marker="o", markersize=3, label=name, **line_style(name, names)
            )
        axes.set(title=title, xlabel="L2 budget")
        if column == "nll":
            axes.set_yscale("log")
            log_ticks(axes.yaxis)
        else:
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    key.set_axis_off()
    columns = -(-len(names) // _MOST_IN_A_COLUMN)
    key.legend(*grid[0].get_legend_handles_labels(), loc="center", ncols=columns).set_in_layout(False)
    return figure
