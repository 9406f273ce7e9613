"""The training curve."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.report.results import Results
from bater.report.style import INK, WIDTH, notice

_IN_A_ROW = 3
_TITLES = {
    "loss": "Loss (NLL + weighted KL)",
    "nll": "Negative log-likelihood",
    "accuracy": "Accuracy",
    "validation_accuracy": "Held-back images",
    "validation_robust_accuracy": "The same, under PGD",
}


def training_figure(results: Results) -> Figure:
    if results.training.empty:
        return notice("none: the network was trained for no epochs")
    series = list(results.training.groupby("series", sort=False))
    rows = math.ceil(len(series) / _IN_A_ROW)
    figure = Figure((WIDTH, 2.8 * rows), layout="constrained")
    for place, (name, points) in enumerate(series, 1):
        axes = figure.add_subplot(rows, min(len(series), _IN_A_ROW), place)
        axes.plot(points["epoch"], points["value"], color=INK, marker="o", markevery=[-1], clip_on=False)
        axes.set(title=_TITLES.get(str(name), name), xlabel="epoch", xlim=(0, None))
        if str(name).endswith("accuracy"):
            axes.set_ylim(0, 1)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(bottom=min(0, points["value"].min()))
    return figure
