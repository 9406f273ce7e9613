"""The overview figure: one image, its attacked copies, and the scores beside the alarm's threshold."""

from textwrap import wrap
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bater.evaluation.metrics import CLEAN
from bater.report.examples import some_attacks, typical_source
from bater.report.pictures import draw_picture, read_pictures, sheet
from bater.report.results import Results
from bater.report.scores import draw_scores
from bater.report.style import INK, MUTED, SHADE, WIDTH, fitting_size, line_style, png
from bater.report.wording import short_title
from bater.runtime.task import SINGLE_LABEL

MOST_BYTES = 100_000
MOST_ATTACKS = 3
# Dots an inch and whether to use a palette, best first. Photographs do not fit at the best.
_QUALITIES = ((160, False), (120, False), (160, True), (120, True), (80, True))
# In inches.
_HEIGHT, _LEFT, _SPAN, _LARGEST_CELL = 3.0, 0.15, 5.2, 1.3
_LINE_LETTERS = 16


def overview_figure(results: Results) -> Figure:
    """Draw one typical image with its attacked copies, beside the histograms of all scores."""
    figure = Figure((WIDTH, _HEIGHT))
    with rc_context({"font.size": 11}):
        page = sheet(figure)
        _draw_copies(page, results)
        page.text(5.7, 0.28, "Clean images and successful attacks", fontsize=12, fontweight="bold")
        axes = figure.add_axes((0.57, 0.19, 0.415, 0.56))
        draw_scores(axes, results, some_attacks(results, MOST_ATTACKS))
        axes.set(yticks=[], ylabel="", xlabel="detector's score")
        axes.spines["left"].set_visible(False)
        wide = sum(map(len, axes.get_legend_handles_labels()[1])) > 20
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=2 if wide else 4,
            fontsize=9 if wide else 11,
            labelspacing=0.2,
            borderaxespad=0.2,
            borderpad=0.1,
            handlelength=1.5,
            handletextpad=0.4,
            columnspacing=1.2,
        )
    return figure


def overview_png(results: Results) -> bytes:
    """Encode the overview as a PNG, at the best quality that stays under MOST_BYTES or else the lowest."""
    figure = overview_figure(results)
    for dpi, palette in _QUALITIES:
        if len(data := png(figure, dpi, palette)) < MOST_BYTES:
            break
    return data


def shown_copies(results: Results) -> list[dict[Any, Any]]:
    """Return the score rows of a typical clean image, its attacked copies, and its best adaptive attempt."""
    scores = results.scores[results.scores["set"].isin([CLEAN, *some_attacks(results, MOST_ATTACKS)])]
    attempts = results.attempts[results.attempts["attack"].isin(list(results.adaptive_images))]
    source = typical_source(scores[scores["source"].isin(attempts["source"])] if len(attempts) else scores)
    attempts = attempts[attempts["source"] == source]
    fooled = SINGLE_LABEL.fooled(attempts["predicted"], attempts["label"])
    attempts = attempts.assign(set=attempts["attack"], adversarial=fooled)
    best = attempts.sort_values(["adversarial", "score"], ascending=[False, True], kind="stable").head(1)
    return [*scores[scores["source"] == source].to_dict("records"), *best.to_dict("records")]


def _draw_copies(axes: Axes, results: Results) -> None:
    rows = shown_copies(results)
    source = rows[0]["source"]
    axes.text(_LEFT, 0.28, "One image and its attacked copies", fontsize=12, fontweight="bold")
    cell = min(_SPAN / len(rows), _LARGEST_CELL)
    size = cell - 0.12
    for place, row in enumerate(rows):
        name, left = row["set"], _LEFT + place * cell
        middle = left + size / 2
        if name in results.adaptive_images:
            heading, table, style = "adaptive", results.adaptive_images[name], {"color": INK}
        else:
            heading, table, style = short_title(name), results.images[name], line_style(name, results.attacks)
        axes.text(middle, 0.65, heading, ha="center", fontsize=fitting_size(heading, size, 11))
        line: dict[str, Any] = {**style, "linewidth": 3, "solid_capstyle": "butt"}
        axes.plot([left, left + size], [0.75, 0.75], **line)
        draw_picture(
            axes, read_pictures(table, [source])[source], left, 0.82 + (_LARGEST_CELL - cell) / 2, size
        )
        _draw_answer(axes, results, row, middle, size)
        verdict = "ALARM" if row["flagged"] else "missed" if row["adversarial"] else "passes"
        fill, ink = (INK, "white") if row["flagged"] else (SHADE, INK)
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": "none"}
        axes.text(middle, 2.76, verdict, ha="center", color=ink, fontweight="bold", bbox=box)


def _draw_answer(axes: Axes, results: Results, row: dict[Any, Any], middle: float, width: float) -> None:
    """Write the predicted class under a picture, and whether it is the image's label."""
    answer = results.class_labels[row["predicted"]]
    lines = wrap(f"seen as {answer}" if len(answer) <= 5 else answer, _LINE_LETTERS, break_long_words=False)
    if len(lines) > 2:
        lines = [answer[:_LINE_LETTERS], answer[_LINE_LETTERS:].strip()]
    size = min(fitting_size(line, width, 11 if len(lines) == 1 else 9) for line in lines)
    lower = 0.11 * (len(lines) - 1)
    axes.text(middle, 2.22 + lower, "\n".join(lines), ha="center", fontsize=size)
    same, other = ("right", "wrong")
    if results.model_labelled:
        same, other = "its answer" if row["set"] == CLEAN else "unchanged", "changed"
    outcome = other if SINGLE_LABEL.fooled(row["predicted"], row["label"]) else same
    axes.text(middle, 2.42 + lower, outcome, ha="center", c=MUTED)
