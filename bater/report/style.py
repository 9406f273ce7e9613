"""The style that all figures share, and their encoding as PNG."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import get_data_path
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from PIL import Image

from bater.evaluation.metrics import CLEAN

WIDTH = 10.0  # inches, of every figure, so that their text is one size on the page
DPI = 130
INK, MUTED, SHADE = "#1a1a1a", "#595959", "#d9d9d9"
# Okabe and Ito's palette, then darker hues. Dashes differ too, so that colour is never the only sign.
_CLEAN_COLOUR = "#0072b2"
_ATTACK_COLOURS = (
    *("#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9"),
    *("#5d3a9b", "#8c564b", "#999933", "#882255", "#117733", "#777777", "#ee6677", "#004455"),
)
_ATTACK_DASHES = ("-", (0, (4, 1.2)), (0, (1.2, 0.8)), (0, (4, 1, 1, 1)))
_LONGEST_NAME, _LONGEST_SERVED_NAME = 15, 24

_SETTINGS = {
    "text.parse_math": False,  # a class may be called "$5 or $10"
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "text.color": INK,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}


def house_style() -> AbstractContextManager[None]:
    """The context in which to draw and encode figures. It also overrides the user's matplotlibrc."""
    return matplotlib.style.context(["default", _SETTINGS])


def line_style(name: str, attacks: Sequence[str]) -> dict[str, Any]:
    """The colour, dashes and width of the clean set's line, or of an attack's by its place in `attacks`."""
    if name == CLEAN:
        return {"color": _CLEAN_COLOUR, "linestyle": "-", "linewidth": 1.6}
    place = attacks.index(name)
    return {
        "color": _ATTACK_COLOURS[place % len(_ATTACK_COLOURS)],
        "linestyle": _ATTACK_DASHES[place % len(_ATTACK_DASHES)],
        "linewidth": 2.0,
    }


def class_label(classes: Sequence[str], label: int) -> str:
    """A class's name for a figure, or its number if the name is too long or the font cannot draw it.

    The page lists the classes that are shown by number.
    """
    name = classes[label]
    if not _can_draw(name):
        return f"#{label}"
    return name if len(name) <= _LONGEST_NAME else f"#{label} {name}"[: _LONGEST_NAME - 1] + "…"


def shortened_classes(classes: Sequence[str]) -> list[str]:
    """A served model's class names for a figure. Those that would read the same get their number too.

    A long name keeps its first synonym, and loses its middle if that is still too long.
    """

    def shortened(name: str) -> str:
        if len(name) > _LONGEST_SERVED_NAME:
            name = name.partition(", ")[0]
        return name if len(name) <= _LONGEST_SERVED_NAME else f"{name[:13]}…{name[-7:]}"

    names = [name if _can_draw(name) else "" for name in map(shortened, classes)]
    uses = Counter(names)
    return [name if name and uses[name] == 1 else f"{name} #{i}".lstrip() for i, name in enumerate(names)]


def drawable(text: str, longest: int) -> str:
    """The text with an escape for each character that cannot be drawn, and cut to `longest` characters."""
    text = "".join(char if char == " " or _can_draw(char) else ascii(char)[1:-1] for char in text)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _can_draw(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and set(map(ord, name)) <= _drawable()


@cache
def _drawable() -> frozenset[int]:
    # Only the font that matplotlib ships: the machine's own would make the bytes differ.
    return frozenset(FT2Font(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf").get_charmap())


def fitting_size(text: str, inches: float, largest: float) -> float:
    """The font size at which the text is no wider than `inches`."""
    points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(size=largest), False)
    return largest * min(1, 72 * inches / points)


def log_ticks(axis: Axis, as_percent: bool = False, between: Sequence[float] = (1,)) -> None:
    """Label a log axis in plain text. Matplotlib's own labels need mathtext, which is turned off."""
    axis.set_major_locator(LogLocator(subs=between, numticks=12))
    axis.set_major_formatter(FuncFormatter(lambda at, _: f"{at * 100:g}%" if as_percent else f"{at:g}"))
    axis.set_minor_formatter(NullFormatter())


def say(axes: Axes, text: str) -> None:
    """Show a message in place of a plot that has no data."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=MUTED)


def notice(text: str) -> Figure:
    """A figure that holds only a message, to stand in for one that has no data."""
    figure = Figure((WIDTH, 0.8))
    say(figure.subplots(), text)
    return figure


def png(figure: Figure, dpi: int = DPI, palette: bool = False) -> bytes:
    """Encode a figure as PNG with Pillow, which adds no date or version, so that the bytes are repeatable."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    out = BytesIO()
    (image.quantize(method=Image.Quantize.FASTOCTREE) if palette else image).save(out, "PNG")
    return out.getvalue()
