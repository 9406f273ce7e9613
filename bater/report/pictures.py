"""Reading stored images, and drawing them at positions that are given in inches."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bater.data.store import ImageTable
from bater.report.style import SHADE


def read_pictures(table: ImageTable, sources: Iterable[int]) -> dict[int, np.ndarray]:
    """Read the table's images with these source ids, and return them by id, each H x W x 3 in [0, 1]."""
    pictures = {}
    for source, pixels in table.with_sources(sources).items():
        unit = pixels / 255 if pixels.dtype == np.uint8 else pixels.astype(float).clip(0, 1)
        pictures[source] = np.broadcast_to(unit, (3, *unit.shape[1:])).transpose(1, 2, 0)
    return pictures


def stretched_change(source: np.ndarray, attacked: np.ndarray) -> np.ndarray:
    """Return the perturbation as an image: mid-grey is no change, and the largest is black or white."""
    change = attacked - source
    return 0.5 + change / (2 * np.abs(change).max() or 1)


def sheet(figure: Figure) -> Axes:
    """Add invisible axes over the whole figure, whose coordinates are inches from its top left corner."""
    width, height = figure.get_size_inches()
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    return axes


def draw_picture(axes: Axes, picture: np.ndarray, left: float, top: float, size: float) -> None:
    """Draw the picture centred in a square of `size` inches, whose top left corner is at (left, top)."""
    height, width = size * np.array(picture.shape[:2]) / max(picture.shape[:2])
    left, top = left + (size - width) / 2, top + (size - height) / 2
    axes.imshow(
        (picture * 255).round().astype(np.uint8),
        extent=(left, left + width, top + height, top),
        aspect="auto",
        interpolation="nearest" if max(picture.shape) <= 100 else "antialiased",
    )
    axes.add_patch(Rectangle((left, top), width, height, fill=False, edgecolor=SHADE, linewidth=0.5))
