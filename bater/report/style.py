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
_LONGEST_NAME = 24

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
    """Return the context in which to draw and encode figures. It overrides the user's matplotlibrc."""
    return matplotlib.style.context(["default", _SETTINGS])


def line_style(name: str, attacks: Sequence[str]) -> dict[str, Any]:
    """Return the colour, dashes and width for the clean set, or for an attack by its place in `attacks`."""
    if name == CLEAN:
        return {"color": _CLEAN_COLOUR, "linestyle": "-", "linewidth": 1.6}
    place = attacks.index(name)
    return {
        "color": _ATTACK_COLOURS[place % len(_ATTACK_COLOURS)],
        "linestyle": _ATTACK_DASHES[place % len(_ATTACK_DASHES)],
        "linewidth": 2.0,
    }


def shortened_classes(classes: Sequence[str]) -> list[str]:
    """Shorten the class names for a figure, and add the class's number to any that would read the same.

    A long name keeps its first synonym, and loses its middle if that is still too long. A name that the font
    cannot draw becomes the number alone.
    """

    def shortened(name: str) -> str:
        if len(name) > _LONGEST_NAME:
            name = name.partition(", ")[0]
        return name if len(name) <= _LONGEST_NAME else f"{name[:13]}…{name[-7:]}"

    names = [name if _can_draw(name) else "" for name in map(shortened, classes)]
    uses = Counter(names)
    return [name if name and uses[name] == 1 else f"{name} #{i}".lstrip() for i, name in enumerate(names)]


def drawable(text: str, longest: int) -> str:
    """Escape each character that the font cannot draw, and cut the text to `longest` characters."""
    text = "".join(char if char == " " or _can_draw(char) else ascii(char)[1:-1] for char in text)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _can_draw(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and set(map(ord, name)) <= _drawable()


@cache
def _drawable() -> frozenset[int]:
    # Only the font that matplotlib ships: the machine's own would make the bytes differ.
    return frozenset(FT2Font(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf").get_charmap())


def fitting_size(text: str, inches: float, largest: float) -> float:
    """Return the font size, at most `largest`, at which the text is no wider than `inches`."""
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


def png(figure: Figure, dpi: int = DPI, palette: bool = False) -> bytes:
    """Encode a figure as PNG with Pillow, which adds no date or version, so that the bytes are repeatable."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    out = BytesIO()
    (image.quantize(method=Image.Quantize.FASTOCTREE) if palette else image).save(out, "PNG")
    return out.getvalue()
