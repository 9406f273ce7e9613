"""The whole story in one small picture: an image, its attacked copies, and where the alarm lies."""

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bater.evaluation.metrics import CLEAN
from bater.report.examples import typical_source
from bater.report.pictures import draw_picture, read_pictures, sheet
from bater.report.results import Results
from bater.report.scores import draw_scores
from bater.report.style import INK, MUTED, SHADE, WIDTH, class_label, fitting_size, line_style, png
from bater.report.wording import title

MOST_BYTES = 100_000
# Dots an inch and whether to use a palette, best first. Photographs do not fit at the best.
_QUALITIES = ((160, False), (120, False), (160, True), (120, True), (80, True))
# In inches.
_HEIGHT, _LEFT, _SPAN, _LARGEST_CELL = 3.0, 0.15, 5.2, 1.3


def overview_figure(results: Results) -> Figure:
    figure = Figure((WIDTH, _HEIGHT))
    with rc_context({"font.size": 11}):
        page = sheet(figure)
        _draw_copies(page, results)
        page.text(5.7, 0.28, "Clean images and successful attacks", fontsize=12, fontweight="bold")
        axes = figure.add_axes((0.57, 0.19, 0.415, 0.56))
        draw_scores(axes, results)
        axes.set(yticks=[], ylabel="", xlabel="detector's score")
        axes.spines["left"].set_visible(False)
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            borderaxespad=0.2,
            borderpad=0.1,
            handlelength=1.5,
            handletextpad=0.4,
            columnspacing=1.2,
        )
    return figure


def overview_png(results: Results) -> bytes:
    figure = overview_figure(results)
    for dpi, palette in _QUALITIES:
        if len(data := png(figure, dpi, palette)) < MOST_BYTES:
            break
    return data


def _draw_copies(axes: Axes, results: Results) -> None:
    source = typical_source(results.scores)
    rows = results.scores[results.scores["source"] == source].to_dict("records")
    axes.text(_LEFT, 0.28, "One image and its attacked copies", fontsize=12, fontweight="bold")
    cell = min(_SPAN / len(rows), _LARGEST_CELL)
    size = cell - 0.12
    for place, row in enumerate(rows):
        name, left = row["set"], _LEFT + place * cell
        middle = left + size / 2
        axes.text(middle, 0.65, title(name), ha="center")
        style = line_style(name, results.attacks)
        style.update(linewidth=3, solid_capstyle="butt")
        axes.plot([left, left + size], [0.75, 0.75], **style)
        draw_picture(axes, read_pictures(results.images[name], [source])[source], left, 0.82, size)
        answer = class_label(results.classes, row["predicted"])
        answer = f"seen as {answer}" if len(answer) <= 5 else answer
        axes.text(middle, 2.22, answer, ha="center", fontsize=fitting_size(answer, size, 11))
        axes.text(
            middle, 2.42, "right" if row["predicted"] == row["label"] else "wrong", ha="center", c=MUTED
        )
        fooled = name != CLEAN and row["adversarial"]
        verdict = "ALARM" if row["flagged"] else "missed" if fooled else "passes"
        fill, ink = (INK, "white") if row["flagged"] else (SHADE, INK)
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": "none"}
        axes.text(middle, 2.76, verdict, ha="center", color=ink, fontweight="bold", bbox=box)
