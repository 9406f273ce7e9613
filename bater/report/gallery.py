"""Caught attacks, missed attacks and false alarms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bater.evaluation.metrics import CLEAN
from bater.report.examples import spread
from bater.report.pictures import draw_picture, read_pictures, sheet, stretched_change
from bater.report.results import Results
from bater.report.style import MUTED, WIDTH, class_label, fitting_size, line_style
from bater.report.wording import in_255ths, title

EXAMPLES = 4
# In inches.
_MARGIN, _PICTURE, _GAP = 0.2, 0.73, 0.02
_KEY, _HEADING, _STRIP = 0.4, 0.34, 1.2


@dataclass(frozen=True)
class Strip:
    set: str
    heading: str
    examples: pd.DataFrame

    @property
    def height(self) -> float:
        return _HEADING + (_STRIP if len(self.examples) else 0.04)


def strips(results: Results) -> list[Strip]:
    def strip(name: str, heading: str, flagged: bool) -> Strip:
        counted = results.counted[name]
        rows = counted[counted["flagged"] == flagged]
        if not len(counted):
            return Strip(name, f"{heading}: none, as no attack succeeded", rows)
        count = f"{len(rows):,}" if len(rows) else "none"
        return Strip(name, f"{heading}: {count} of {len(counted):,}", spread(rows, EXAMPLES))

    attacks = [
        strip(attack, f"{title(attack)} {verdict}", flagged)
        for attack in results.attacks
        for verdict, flagged in (("caught", True), ("missed", False))
    ]
    return [*attacks, strip(CLEAN, "False alarms on clean images", True)]


def gallery_figure(results: Results) -> Figure:
    shown = strips(results)
    sources = read_pictures(results.images[CLEAN], pd.concat([strip.examples["source"] for strip in shown]))
    figure = Figure((WIDTH, _KEY + sum(strip.height for strip in shown)))
    axes = sheet(figure)
    key = "Each attack: its source, the change at full contrast, the result. Below: true → predicted class."
    axes.text(_MARGIN, 0.2, key, va="center", color=MUTED)
    top = _KEY
    for strip in shown:
        _draw_strip(axes, results, strip, sources, top)
        top += strip.height
    return figure


def _draw_strip(
    axes: Axes, results: Results, strip: Strip, sources: dict[int, np.ndarray], top: float
) -> None:
    colour = line_style(strip.set, results.attacks)["color"]
    axes.plot([0.08, 0.08], [top + 0.06, top + strip.height - 0.08], color=colour, linewidth=4)
    axes.text(_MARGIN, top + 0.18, strip.heading, va="center", fontsize=11, fontweight="bold")
    copies = read_pictures(results.images[strip.set], strip.examples["source"])
    for place, row in enumerate(strip.examples.to_dict("records")):
        left, source = _MARGIN + place * (WIDTH - _MARGIN) / EXAMPLES, sources[row["source"]]
        pictures, details = [source], f"p = {row['p_value']:.3g}"
        if strip.set != CLEAN:
            copy = copies[row["source"]]
            pictures += [stretched_change(source, copy), copy]
            details += f", L∞ {in_255ths(row['linf'])}"
        for column, picture in enumerate(pictures):
            draw_picture(axes, picture, left + column * (_PICTURE + _GAP), top + _HEADING, _PICTURE)
        classes = " → ".join(class_label(results.classes, row[which]) for which in ("label", "predicted"))
        below = top + _HEADING + _PICTURE
        axes.text(left, below + 0.17, classes, fontsize=fitting_size(classes, 3 * _PICTURE, 10))
        axes.text(left, below + 0.34, details, fontsize=9, color=MUTED)
