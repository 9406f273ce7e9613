"""Histograms of one number an image, for the clean images and each attack's successes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bater.evaluation.metrics import CLEAN
from bater.report.style import line_style
from bater.report.wording import short_title, target


def draw_shares(
    axes: Axes, by_set: Mapping[str, np.ndarray], edges: np.ndarray, attacks: Sequence[str]
) -> None:
    """Draw each set's histogram as shares of its size, so that a few attacks show beside many images."""
    for name, values in by_set.items():
        if len(values):
            shares, style = np.histogram(values, edges)[0] / len(values), line_style(name, attacks)
            axes.stairs(shares, edges, fill=True, color=style["color"], alpha=0.3 if name == CLEAN else 0.12)
            # An outline along the empty bins would hide the other sets' tails.
            heights = np.repeat(np.pad(shares, 1), 2)[1:-1]
            beside_a_bar = np.repeat(np.pad(shares, (0, 1)) + np.pad(shares, (1, 0)) > 0, 2)
            axes.plot(
                np.repeat(edges, 2), np.where(beside_a_bar, heights, np.nan), label=short_title(name), **style
            )
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: target(share)))
    axes.set_ylabel("share of images")
