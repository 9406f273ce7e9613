"""The training curve."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bater.report.results import Results
from bater.report.style import INK, WIDTH, notice

_TITLES = {"loss": "Loss (NLL + weighted KL)", "nll": "Negative log-likelihood", "accuracy": "Accuracy"}


def training_figure(results: Results) -> Figure:
    if results.training.empty:
        return notice("none: the network was trained for no epochs")
    series = list(results.training.groupby("series", sort=False))
    figure = Figure((WIDTH, 2.8), layout="constrained")
    for (name, points), axes in zip(series, figure.subplots(1, len(series), squeeze=False)[0], strict=True):
        axes.plot(points["epoch"], points["value"], color=INK, marker="o", markevery=[-1], clip_on=False)
        axes.set(title=_TITLES.get(str(name), name), xlabel="epoch", xlim=(0, None))
        if name == "accuracy":
            axes.set_ylim(0, 1)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(bottom=min(0, points["value"].min()))
    return figure
