"""The galleries of example images: caught and missed attacks, false alarms, and adaptive evasions."""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bater.evaluation.metrics import CLEAN
from bater.report.examples import spread
from bater.report.pictures import draw_picture, read_pictures, sheet, stretched_change
from bater.report.results import Results
from bater.report.style import INK, MUTED, WIDTH, fitting_size, line_style
from bater.report.wording import in_255ths, short_title

# EXAMPLES fill one row. With more attacks than _MOST_WIDE, two strips share each row.
EXAMPLES, _MOST_WIDE = 4, 3
_LONGEST_ON_ONE_LINE = 15
# In inches.
_MARGIN, _PICTURE, _GAP = 0.2, 0.73, 0.02
_KEY, _HEADING, _STRIP = 0.4, 0.34, 1.2
_LINE = 0.16


@dataclass(frozen=True)
class Strip:
    """A heading and a few example images from one set, which is "clean" or an attack's name."""

    set: str
    heading: str
    examples: pd.DataFrame


def _takes_two_lines(results: Results) -> bool:
    """Return whether the class names are too long for an image's label and prediction to share a line."""
    return max(map(len, results.class_labels)) > _LONGEST_ON_ONE_LINE


def _height(results: Results, strip: Strip) -> float:
    return _HEADING + (_STRIP + _LINE * _takes_two_lines(results) if len(strip.examples) else 0.04)


def _columns(attacks: Sized) -> int:
    return 1 if len(attacks) <= _MOST_WIDE else 2


def strips(results: Results) -> list[Strip]:
    """Return a strip each for every attack's caught and missed images, and one for the false alarms."""

    def strip(name: str, heading: str, flagged: bool) -> Strip:
        counted = results.counted[name]
        rows = counted[counted["flagged"] == flagged]
        if not len(counted):
            return Strip(name, f"{heading}: none, as no attack succeeded", rows)
        count = f"{len(rows):,}" if len(rows) else "none"
        examples = spread(rows, EXAMPLES // _columns(results.attacks))
        return Strip(name, f"{heading}: {count} of {len(counted):,}", examples)

    attacks = [
        strip(attack, f"{short_title(attack)} {verdict}", flagged)
        for attack in results.attacks
        for verdict, flagged in (("caught", True), ("missed", False))
    ]
    return [*attacks, strip(CLEAN, "False alarms on clean images", True)]


def evading_strips(results: Results) -> list[Strip]:
    """Return a strip of images that evaded the detector, for each adaptive attack.

    Images that were misclassified to begin with are counted but not shown, as they show nothing of the
    attack.
    """
    shown = []
    for attack in results.adaptive_images:
        rows = results.attempts[results.attempts["attack"] == attack]
        evaded = rows[rows["evaded"]]
        examples = spread(evaded[evaded["source_correct"]], EXAMPLES // _columns(results.adaptive_images))
        count = f"{len(evaded):,}" if len(evaded) else "none"
        shown.append(Strip(attack, f"{short_title(attack)} evaded: {count} of {len(rows):,}", examples))
    return shown


def gallery_figure(results: Results) -> Figure:
    """Draw examples of each off-the-shelf attack's caught and missed images, and of false alarms."""
    return _figure(results, strips(results), _columns(results.attacks))


def evading_figure(results: Results) -> Figure:
    """Draw examples of the images that evaded the detector under each adaptive attack."""
    return _figure(results, evading_strips(results), _columns(results.adaptive_images))


def _figure(results: Results, shown: list[Strip], columns: int) -> Figure:
    sources = read_pictures(results.images[CLEAN], pd.concat([strip.examples["source"] for strip in shown]))
    rows = [shown[start : start + columns] for start in range(0, len(shown), columns)]
    heights = [max(_height(results, strip) for strip in row) for row in rows]
    figure = Figure((WIDTH, _KEY + sum(heights)))
    axes = sheet(figure)
    classes = "answer on the clean photo → answer" if results.model_labelled else "true → predicted class"
    key = f"Each attack: its source, the change at full contrast, the result. Below: {classes}."
    axes.text(_MARGIN, 0.2, key, va="center", color=MUTED)
    top = _KEY
    for row, height in zip(rows, heights, strict=True):
        for column, strip in enumerate(row):
            _draw_strip(axes, results, strip, sources, column * WIDTH / columns, top)
        top += height
    return figure


def _draw_strip(
    axes: Axes, results: Results, strip: Strip, sources: dict[int, np.ndarray], start: float, top: float
) -> None:
    if strip.set in results.adaptive_images:
        colour, table = INK, results.adaptive_images[strip.set]
    else:
        colour, table = line_style(strip.set, results.attacks)["color"], results.images[strip.set]
    bottom = top + _height(results, strip)
    axes.plot([start + 0.08] * 2, [top + 0.06, bottom - 0.08], color=colour, linewidth=4)
    size = fitting_size(strip.heading, WIDTH / 2 - 4 * _MARGIN, 11)
    axes.text(start + _MARGIN, top + 0.18, strip.heading, va="center", fontsize=size, fontweight="bold")
    copies = read_pictures(table, strip.examples["source"])
    for place, row in enumerate(strip.examples.to_dict("records")):
        left, source = start + _MARGIN + place * (WIDTH - _MARGIN) / EXAMPLES, sources[row["source"]]
        pictures, details = [source], f"p = {row['p_value']:.3g}"
        if strip.set != CLEAN:
            copy = copies[row["source"]]
            pictures += [stretched_change(source, copy), copy]
            details += f", L∞ {in_255ths(row['linf'])}"
        for column, picture in enumerate(pictures):
            draw_picture(axes, picture, left + column * (_PICTURE + _GAP), top + _HEADING, _PICTURE)
        label, predicted = (results.class_labels[row[which]] for which in ("label", "predicted"))
        lines = [label, f"→ {predicted}"] if _takes_two_lines(results) else [f"{label} → {predicted}"]
        below = top + _HEADING + _PICTURE + _LINE * (len(lines) - 1)
        size = min(fitting_size(line, 3 * _PICTURE, 10) for line in lines)
        axes.text(left, below + 0.17, "\n".join(lines), fontsize=size)
        axes.text(left, below + 0.34, details, fontsize=9, color=MUTED)
