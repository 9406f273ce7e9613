"""The figure of some layers' values. The stored tables are large, so they are read a row group at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bater.core.tables import StoredTable, column_matrix
from bater.evaluation.metrics import CLEAN
from bater.report.examples import evenly, some_attacks
from bater.report.results import Results
from bater.report.scores import draw_shares
from bater.report.style import SHADE, WIDTH, line_style, log_ticks, say
from bater.report.wording import short_title
from bater.runtime.alarms import Column

REFERENCES = "training references"  # no attack can have this name
_BINS = 40
MOST_LAYERS = 6
MOST_ATTACKS = 4
_DISTANCE_BINS = 28
# Distances that span more than this factor get a log axis.
_WIDE_SPAN = 8


@dataclass(frozen=True)
class Selection:
    """Some rows of a stored table. `keep` holds one boolean for each row of the file."""

    table: StoredTable
    keep: np.ndarray

    def values(self, column: str) -> Iterator[np.ndarray]:
        """Yield the selected rows of a list column as matrices, without rows that hold NaN or infinity."""
        start = 0
        for rows in self.table.groups([column]):
            values = column_matrix(rows[column])[self.keep[start : start + len(rows)]]
            start += len(rows)
            if (finite := values[np.isfinite(values).all(1)]).size:
                yield finite

    def mean(self, column: str) -> np.ndarray | None:
        """Return the mean of a list column over the selected rows, or None if there are none."""
        total, count = np.zeros(1), 0
        for values in self.values(column):
            total, count = total + values.sum(0, np.float64), count + len(values)
        return total / count if count else None


def shown_class(results: Results) -> int:
    """Return the class most often predicted for successful attacks or, with none, for clean images."""
    predicted = results.scores.loc[results.scores["adversarial"], "predicted"]
    return int(np.bincount(predicted if len(predicted) else results.counted[CLEAN]["predicted"]).argmax())


def class_selections(results: Results, label: int) -> dict[str, Selection]:
    """Select the references of a class, and each set's counted images that were predicted as that class."""
    references = results.references
    selections = {REFERENCES: Selection(references, references.read(["label"])["label"].to_numpy() == label)}
    for name in [CLEAN, *results.sampled_attacks]:
        rows = results.counted[name]
        table, sources = results.activations[name], rows.loc[rows["predicted"] == label, "source"]
        selections[name] = Selection(table, np.isin(table.read(["source"])["source"].to_numpy(), sources))
    return selections


def value_histograms(
    selections: Mapping[str, Selection], column: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return bin edges that all selections share, and each selection's counts of a layer's values.

    The stored quantiles are counted, since each stands for an equal share of the layer's values.
    """
    ends = [
        float(end)
        for selection in selections.values()
        for values in selection.values(column)
        for end in (values.min(), values.max())
    ]
    edges = np.histogram_bin_edges(ends, _BINS)
    counts = {name: np.zeros(_BINS, np.int64) for name in selections}
    for name, selection in selections.items():
        for values in selection.values(column):
            counts[name] += np.histogram(values, edges)[0]
    return edges, counts


def shown_layers(results: Results) -> list[str]:
    """Choose up to MOST_LAYERS layers with stored quantiles, preferring those that the detector reads."""
    stored = [
        name.removesuffix("/quantiles") for name in results.references.columns if name.endswith("/quantiles")
    ]
    read = evenly([layer for layer in stored if layer in results.description.layers], MOST_LAYERS)
    others = [layer for layer in stored if layer not in results.description.layers]
    return read + evenly(others, MOST_LAYERS - len(read))


def heaviest_feature(results: Results, layer: str) -> Column | None:
    """Return the layer's feature that moves the score most among clean images, or None if it has none."""
    features = {each.name: each for each in results.features if each.layer == layer}
    if not features:
        return None
    names, alarms = list(features), results.description.regression.alarms.values()
    weights = np.hstack([alarm.matrix(names)[0] / alarm.scale for alarm in alarms])
    deviations = results.distances[CLEAN].read(names).to_pandas().std()
    return features[(deviations[names] * np.abs(weights).max(1)).idxmax()]


def layers_figure(results: Results) -> Figure:
    """Plot, for each shown layer, its values, their shift from the references, and its heaviest feature."""
    layers = shown_layers(results)
    label = shown_class(results)
    sets = [CLEAN, *some_attacks(results, MOST_ATTACKS, sampled=True)]
    selections = {
        name: rows for name, rows in class_selections(results, label).items() if name in (REFERENCES, *sets)
    }
    shown = f"class {results.class_labels[label]}"
    figure = Figure((WIDTH, 0.9 + 2.3 * len(layers)), layout=ConstrainedLayoutEngine(hspace=0.08))
    for layer, (left, middle, right) in zip(
        layers, figure.subplots(len(layers), 3, squeeze=False), strict=True
    ):
        left.set_title(layer if len(layer) <= 24 else f"…{layer[-23:]}", fontweight="bold")
        column = f"{layer}/quantiles"
        _draw_values(left, results, selections, column)
        _draw_shift(middle, results, selections, column)
        left.set_xlabel(f"value, {shown}")
        middle.set_xlabel(f"percentile, {shown}")
        if feature := heaviest_feature(results, layer):
            _draw_feature(right, results, sets, feature)
        elif layer in results.description.layers:
            say(right, "the score has no feature\nof this layer alone")
        else:
            say(right, "the detector does not\nread this layer")

    sizes = {name: int(selection.keep.sum()) or "none" for name, selection in selections.items()}
    handles = [
        Patch(color=SHADE, label=f"training references ({sizes.pop(REFERENCES)})"),
        *(
            Line2D([], [], label=f"{short_title(name)} ({size})", **line_style(name, results.attacks))
            for name, size in sizes.items()
        ),
    ]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=5 if len(handles) <= 5 else 3,
        columnspacing=1.2,
        title=f"In brackets: how many images of {shown} (references by label, the rest by prediction)",
    )
    return figure


def _draw_values(axes: Axes, results: Results, selections: dict[str, Selection], column: str) -> None:
    edges, counts = value_histograms(selections, column)
    shares = {name: count / count.sum() for name, count in counts.items() if count.any()}
    for name, share in shares.items():
        if name == REFERENCES:
            axes.stairs(share, edges, fill=True, color=SHADE)
        else:
            # Empty bins are gaps, as a log axis would make cliffs of them. A bin between gaps is a dot.
            filled = np.pad(share > 0, 1)
            axes.plot(
                (edges[1:] + edges[:-1]) / 2,
                np.where(share > 0, share, np.nan),
                marker=".",
                markevery=~filled[:-2] & ~filled[2:],
                **line_style(name, results.attacks),
            )
    # After a ReLU most values are zero, and on a linear axis that spike would flatten all the rest.
    axes.set(yscale="log", ylim=(1e-4, 1), ylabel="share of values (log)")
    log_ticks(axes.yaxis, as_percent=True)


def _draw_shift(axes: Axes, results: Results, selections: dict[str, Selection], column: str) -> None:
    """Plot each set's mean quantiles minus the references', to show gaps too small for a histogram."""
    means = {name: selection.mean(column) for name, selection in selections.items()}
    if (references := means.pop(REFERENCES)) is None:
        say(axes, "none: the class has no references")
        return
    axes.axhline(0, color=SHADE, linewidth=4)
    percentiles = (np.arange(len(references)) + 0.5) * 100 / len(references)
    for name, mean in means.items():
        if mean is not None:
            axes.plot(percentiles, mean - references, **line_style(name, results.attacks))
    axes.set(xlim=(0, 100), ylabel="shift from the references")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _draw_feature(axes: Axes, results: Results, sets: list[str], feature: Column) -> None:
    by_set = {}
    for name in sets:
        rows, stored = results.counted[name], results.distances[name].read(["source", feature.name])
        values = stored[feature.name].to_numpy()[np.isin(stored["source"].to_numpy(), rows["source"])]
        by_set[name] = values[np.isfinite(values)].astype(float)
    values = np.concatenate(list(by_set.values()))
    what = feature.name.removeprefix(f"{feature.layer}/").removesuffix(f"@{feature.option}")
    if len(values) and 0 < values.min() < values.max() / _WIDE_SPAN:
        edges = np.geomspace(values.min(), values.max(), _DISTANCE_BINS + 1)
        axes.set(xscale="log", xlabel=f"{what} (log), all classes")
        log_ticks(axes.xaxis, between=(1, 3) if values.max() / values.min() < 200 else (1,))
    else:
        edges = np.histogram_bin_edges(values, _DISTANCE_BINS)
        axes.set_xlabel(f"{what}, all classes")
        axes.xaxis.set_major_locator(MaxNLocator(4))
    draw_shares(axes, by_set, edges, results.attacks)
