"""The figure that explains why one image got its score."""

import math
from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bater.core.storage import replacing
from bater.report.pictures import draw_picture, sheet
from bater.report.style import DPI, INK, MUTED, SHADE, WIDTH, drawable, fitting_size, house_style
from bater.runtime.verdicts import Explanation

MOST_SIGNALS = 10
_ALARM, _CALM, _CLEAN = "#d55e00", "#0072b2", "#b8d8eb"
_HEAT = np.array([1.0, 0.55, 0.0])
_LONGEST_CLASS, _LONGEST_SIGNAL = 60, 44
# In inches.
_HEIGHT, _MARGIN, _TOP, _PICTURE = 5.6, 0.2, 1.05, 2.0
_NAMES, _PLOTS, _ROW = 2.5, 5.3, 0.235


def save_explanation(explanation: Explanation, path: str | PathLike[str]) -> None:
    """Draw an explanation as `bater explain` does, and write it as a PNG file, whole or not at all.

    The picture tells an attacker what to change, so only you can read the file, and git ignores it.

    Args:
        explanation: What `Detector.explain` returned.
        path: The file to write.

    Example:
        ```python
        bater.save_explanation(detector.explain("suspect.png"), "why.png")
        ```
    """
    with house_style(), replacing(Path(path), private=True) as partial:
        # `bater explain` replaces only a picture with this mark.
        explanation_figure(explanation).savefig(
            partial, format="png", dpi=DPI, metadata={"Software": "bater"}
        )


def explanation_figure(explanation: Explanation) -> Figure:
    """Draw an image's verdict, a map of its evidence, its score among clean ones, and each signal's share."""
    figure = Figure((WIDTH, _HEIGHT))
    page = sheet(figure)
    _verdict(page, explanation)
    _images(page, explanation)
    if not math.isfinite(explanation.score):
        page.text(
            _NAMES, _TOP + 0.3, "The score is not finite, so it has no shares. Such an image is flagged."
        )
        return figure
    page.text(_NAMES, _TOP - 0.08, "The score among clean images' scores", fontsize=11)
    _score(_axes(figure, _NAMES, _TOP + 0.22, 0.5), explanation)
    top = _TOP + 1.45
    page.text(_NAMES, top - 0.08, "What each signal adds to the score", fontsize=11)
    largest = sorted(explanation.shares, key=lambda name: -abs(explanation.shares[name]))[:MOST_SIGNALS]
    shown = [name for name in explanation.shares if name in largest]
    for row, name in enumerate(shown):
        text = drawable(name, _LONGEST_SIGNAL)
        size = fitting_size(text, _PLOTS - _NAMES - 0.2, 10)
        page.text(_PLOTS - 0.1, top + (row + 0.5) * _ROW, text, ha="right", va="center", fontsize=size)
    _shares(_axes(figure, _PLOTS, top, _ROW * len(shown)), explanation, shown)
    note = _note(explanation, len(explanation.shares) - len(shown))
    page.text(_NAMES, top + _ROW * len(shown) + 0.32, note, va="top", fontsize=9, color=MUTED)
    return figure


def _verdict(page: Axes, explanation: Explanation) -> None:
    verdict, colour = ("Flagged", _ALARM) if explanation.flagged else ("Not flagged", _CALM)
    by = explanation.reason and f" by {drawable(explanation.reason, _LONGEST_CLASS)}"
    heading = f"{verdict}{by}: p = {explanation.p_value:.2g}"
    page.text(_MARGIN, 0.35, heading, fontsize=15, fontweight="bold", color=colour)
    name = drawable(explanation.class_name, _LONGEST_CLASS)
    line = f"Predicted class: {name}, with a probability of {explanation.confidence:.3f}"
    page.text(_MARGIN, 0.62, line, fontsize=fitting_size(line, WIDTH - 2 * _MARGIN, 11))


def _images(page: Axes, explanation: Explanation) -> None:
    picture = np.broadcast_to(explanation.image, (3, *explanation.image.shape[1:])).transpose(1, 2, 0)
    heat = 0.85 * explanation.evidence[..., None]
    overlaid = (1 - heat) * 0.55 * picture.mean(2, keepdims=True) + heat * _HEAT
    lower = _TOP + _PICTURE + 0.35
    caption = "Where the evidence lies" if explanation.flagged else "What moves the score most"
    for title, pixels, top in (("The image", picture, _TOP), (caption, overlaid, lower)):
        page.text(_MARGIN, top - 0.08, title, fontsize=11)
        draw_picture(page, pixels.clip(0, 1), _MARGIN, top, _PICTURE)
    if explanation.peak is not None:
        sides = np.array(picture.shape[:2])
        down, across = _PICTURE * (0.5 + (np.array(explanation.peak) + 0.5 - sides / 2) / sides.max())
        for colour, width in ((INK, 3.0), ("white", 1.2)):
            page.plot(_MARGIN + across, lower + down, "+", color=colour, markersize=11, markeredgewidth=width)


def _axes(figure: Figure, left: float, top: float, height: float) -> Axes:
    width = WIDTH - left - 1.5 * _MARGIN
    axes = figure.add_axes((left / WIDTH, 1 - (top + height) / _HEIGHT, width / WIDTH, height / _HEIGHT))
    axes.spines["left"].set_visible(False)
    axes.set_yticks([])
    return axes


def _score(axes: Axes, explanation: Explanation) -> None:
    score, threshold = explanation.score, explanation.threshold
    axes.hist(explanation.clean_scores.astype(float), 30, color=_CLEAN)
    axes.axvline(threshold, color=MUTED, linestyle=(0, (3, 2)), linewidth=1.2)
    axes.axvline(score, color=_ALARM if explanation.flagged else _CALM, linewidth=2.5)
    low, high = axes.get_xlim()
    axes.set_xlim(low - 0.16 * (high - low), high + 0.16 * (high - low))
    # The labels point away from each other, so that they never overlap.
    marks = sorted([(threshold, f" threshold {threshold:.3g} "), (score, f" this image {score:.3g} ")])
    for (place, text), side in zip(marks, ("right", "left"), strict=True):
        axes.text(place, 1.03, text, transform=axes.get_xaxis_transform(), ha=side, va="bottom", fontsize=9)


def _shares(axes: Axes, explanation: Explanation, shown: list[str]) -> None:
    axes.use_sticky_edges = False
    for row, name in enumerate(shown):
        share, colour = explanation.shares[name], MUTED
        if name in explanation.clean_ranges:
            low, high = explanation.clean_ranges[name]
            axes.barh(row, high - low, 0.8, low, color=_CLEAN)
            colour = _ALARM if share > high else MUTED
        axes.barh(row, share, 0.34, color=colour)
        text = f" {share:+z.1f} " if abs(share) < 1000 else f" {share:+.2g} "
        axes.text(share, row, text, ha="left" if share >= 0 else "right", va="center", fontsize=9)
    axes.axvline(0, color=SHADE, linewidth=1, zorder=0)
    axes.margins(x=0.14)
    axes.set_ylim(len(shown) - 0.5, -0.5)


def _note(explanation: Explanation, hidden: int) -> str:
    baseline = f"{explanation.baseline:.3g}"
    more = f" {hidden} more, all smaller, are not shown." if hidden else ""
    if explanation.clean_ranges:
        return (
            f"The shares are counted from {baseline}, the score of an average clean image.{more}\n"
            "A pale band holds 95% of clean images' shares. An orange bar lies above its band."
        )
    return (
        f"The shares are counted from {baseline}, this image's score without its finest detail.{more}\n"
        "This detector holds no clean ranges. To see them, pass some clean images with --clean."
    )
