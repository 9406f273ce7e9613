"""For each layer that the detector uses: its values, and the distance that is measured from them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bater.activations.summaries import Quantiles
from bater.detectors.method import layer_of
from bater.report.histograms import REFERENCES, Selection, class_selections, shown_class, value_histograms
from bater.report.results import Results
from bater.report.shares import draw_shares
from bater.report.style import SHADE, WIDTH, class_label, line_style, log_ticks, notice, say
from bater.report.wording import title

MOST_LAYERS = 6
_DISTANCE_BINS = 40
# Distances that span more than this factor get a log axis.
_WIDE_SPAN = 8


def layers_figure(results: Results) -> Figure:
    layers = results.description.regression.layers[:MOST_LAYERS]
    if not layers:
        return notice("none: this detector uses no layer")
    label = shown_class(results)
    selections = class_selections(results, label)
    figure = Figure((WIDTH, 0.7 + 2.4 * len(layers)), layout="constrained")
    for layer, (left, right) in zip(layers, figure.subplots(len(layers), 2, squeeze=False), strict=True):
        name = layer if len(layer) <= 24 else f"…{layer[-23:]}"
        left.set_title(f"{name}: values, class {class_label(results.classes, label)}")
        _draw_values(left, results, selections, f"{layer}/{Quantiles.kind}")
        feature = next(name for name in results.description.regression.weights if layer_of(name) == layer)
        right.set_title(f"{name}: {feature.rpartition('/')[2]}, all classes")
        _draw_feature(right, results, feature)

    sizes = {name: int(selection.keep.sum()) or "none" for name, selection in selections.items()}
    handles = [
        Patch(color=SHADE, label=f"training references ({sizes.pop(REFERENCES)})"),
        *(
            Line2D([], [], label=f"{title(name)} ({size})", **line_style(name, results.attacks))
            for name, size in sizes.items()
        ),
    ]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=5,
        title=f"In brackets: images taken for class {class_label(results.classes, label)}",
    )
    return figure


def _draw_values(axes: Axes, results: Results, selections: dict[str, Selection], column: str) -> None:
    if column not in results.references.columns:
        say(axes, "none: this detector stores no quantiles")
        return
    edges, counts = value_histograms(selections, column)
    shares = {name: count / count.sum() for name, count in counts.items() if count.any()}
    for name, share in shares.items():
        if name == REFERENCES:
            axes.stairs(share, edges, fill=True, color=SHADE)
        else:
            axes.stairs(share, edges, **line_style(name, results.attacks))
    # After a ReLU most values are zero, and on a linear axis that spike would flatten all the rest.
    axes.set(yscale="log", ylim=(1e-4, 1), xlabel="value", ylabel="share of values (log)")
    log_ticks(axes.yaxis, as_percent=True)


def _draw_feature(axes: Axes, results: Results, feature: str) -> None:
    by_set = {}
    for name, rows in results.counted.items():
        stored = results.distances[name].read(["source", feature])
        values = stored[feature].to_numpy()[np.isin(stored["source"].to_numpy(), rows["source"])]
        by_set[name] = values[np.isfinite(values)].astype(float)
    values = np.concatenate(list(by_set.values()))
    if len(values) and 0 < values.min() < values.max() / _WIDE_SPAN:
        edges = np.geomspace(values.min(), values.max(), _DISTANCE_BINS + 1)
        axes.set(xscale="log", xlabel="distance to the predicted class's references (log)")
        log_ticks(axes.xaxis, between=(1, 3) if values.max() / values.min() < 1000 else (1,))
    else:
        edges = np.histogram_bin_edges(values, _DISTANCE_BINS)
        axes.set_xlabel("distance to the predicted class's references")
    draw_shares(axes, by_set, edges, results.attacks)
