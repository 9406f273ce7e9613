"""The comparison of defences with each other, and of a hardened model with the one that it started from."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.evaluation.metrics import CLEAN
from bater.report.criteria import least_accuracy
from bater.report.defence_wording import BEFORE
from bater.report.results import Results
from bater.report.style import WIDTH, line_style, log_ticks
from bater.report.wording import percent

# The attack, the metric and the title of each panel.
_PANELS = (
    ("pgd", "accuracy", "Accuracy under PGD"),
    ("pgd_plus", "accuracy", "Accuracy under PGD+"),
    ("entropy", "selective", "Selective accuracy"),
    ("pgd", "nll", "NLL under PGD"),
    ("pgd_plus", "nll", "NLL under PGD+"),
)
_MOST_IN_A_COLUMN = 10
_ENDS = ("", "_low", "_high")


def defence_table(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the data for the page's tables of defences.

    Each entry of `defences` holds the clean metrics, and under `attacked` those for each attack and eps.
    """
    defences = []
    for _, own in rows.groupby("defence", sort=False):
        clean, *attacked = own.sort_values("eps", kind="stable").to_dict("records")
        defences.append({**clean, "attacked": attacked})
    return {"defences": defences, "eps": sorted(set(rows["eps"]) - {0}), "selective": "selective" in rows}


def near_chance(results: Results) -> list[str]:
    """Return the names of the defences whose clean accuracy is near chance, because training collapsed.

    A constant prediction is hard to attack, so such a defence may look like the best.
    """
    if not results.ran("defences"):
        return []
    rows = results.experiments["defences"]
    return list(rows["defence"][rows["clean_accuracy"] < least_accuracy(len(results.classes))].unique())


def defence_lines(results: Results) -> list[str]:
    """Return a line for the terminal on each defence, with its clean accuracy and its evasion rate."""
    if not results.ran("defences"):
        return []
    warnings = dict.fromkeys(near_chance(results), " (near chance: it learnt next to nothing)")
    return [
        f"defence {row['defence']}: accuracy {percent(row['clean_accuracy'])}, "
        f"evasion {percent(row['evasion'])}{warnings.get(row['defence'], '')}"
        for row in defence_table(results.experiments["defences"])["defences"]
        if row["defence"] != BEFORE or BEFORE in warnings
    ]


def defences_figure(results: Results) -> Figure:
    """Plot each defence's accuracy and negative log likelihood against the attacks' L2 budget."""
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


def before_and_after(results: Results) -> dict[str, dict[Any, Any]]:
    """Return the metrics before and after hardening, or nothing if no defence is called `before`."""
    rows = results.experiments["defences"].to_dict("records") if results.ran("defences") else []
    before = next((row for row in rows if row["defence"] == BEFORE), None)
    if before is None:
        return {}
    metrics = results.metrics
    return {
        BEFORE: before | {f"accuracy{end}": before[f"clean_accuracy{end}"] for end in _ENDS},
        "after": {**metrics["model"], **metrics["clean"], **metrics["adaptive"]},
    }


def hardening_lines(results: Results) -> list[str]:
    """Return a line for the terminal on how hardening changed accuracy and evasion, if that was measured."""
    if not (both := before_and_after(results)):
        return []
    changes = (
        f"{name} {' -> '.join(percent(row[name]) for row in both.values())}"
        for name in ("accuracy", "evasion")
    )
    return [f"before and after hardening: {', '.join(changes)}"]
