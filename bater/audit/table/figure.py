"""The audit's figure: the coefficient's posterior before and after, and its estimate against the budget.

The report's style is not used, since importing it loads PyTorch.
"""

import warnings
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from bater.audit.table.cells import quote
from bater.audit.table.flip import Flips

_SIGNATURE = {"Software": "bater audit"}
_BEFORE, _AFTER, _ZERO = "#0072b2", "#d55e00", "#595959"
_STYLE = {
    "text.parse_math": False,  # a column may be called "$ in, $ out"
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def figure_png(flips: Flips) -> bytes:
    """Draw the audit's figure, and return it as a PNG that `is_own_figure` recognises."""
    out = BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        flips_figure(flips).savefig(out, format="png", dpi=130, metadata=_SIGNATURE)
    return out.getvalue()


def is_own_figure(path: Path) -> bool:
    """Return whether the file is a figure that `bater audit` wrote."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
        return _SIGNATURE.items() <= image.info.items()
    return False


def flips_figure(flips: Flips) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    problem = flips.problem
    figure.suptitle(f"The coefficient of {quote(str(problem.term))} on {quote(problem.question.outcome)}")
    _draw_posteriors(left, flips)
    _draw_budgets(right, flips)
    return figure


def _draw_posteriors(axes: Axes, flips: Flips) -> None:
    for name, refit, colour, dash in (
        ("before", flips.before, _BEFORE, "-"),
        ("after", flips.after, _AFTER, "--"),
    ):
        label = f"{name}: {refit.mean:+.3g}"
        if refit.high == refit.low:  # a perfect fit
            axes.axvline(refit.mean, color=colour, linestyle=dash, label=label)
            continue
        low, high = refit.marginal.ppf([0.001, 0.999])
        grid = np.linspace(low, high, 300)
        axes.plot(grid, refit.marginal.pdf(grid), dash, color=colour, label=label)
        axes.fill_between(grid, refit.marginal.pdf(grid), color=colour, alpha=0.12)
    axes.axvline(0, color=_ZERO, linewidth=0.8)
    axes.set(xlabel="coefficient", ylabel="posterior density", ylim=(0, None), yticks=[])
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)


def _draw_budgets(axes: Axes, flips: Flips) -> None:
    means, lows, highs = np.array([(each.mean, each.low, each.high) for each in flips.by_budget]).T
    axes.plot(means, color=_AFTER, label="mean")
    axes.fill_between(range(len(means)), lows, highs, color=_AFTER, alpha=0.12, label="95% interval")
    if flip := flips.sign_flip:
        axes.plot(flips.by_budget.index(flip), flip.mean, "o", color="black", label="first flip found")
    axes.axhline(0, color=_ZERO, linewidth=0.8)
    axes.set(xlabel="budget: rows deleted or repeated", ylabel="coefficient")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
