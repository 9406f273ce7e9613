"""Drawing all the figures, and writing them and both pages."""

from pathlib import Path

from bater.core.storage import replacing, write_text
from bater.report.aucs import classes_figure, comparison_figure, networks_figure
from bater.report.defences import defences_figure
from bater.report.evasion import evasion_curve_figure, evasion_figure
from bater.report.explanation import explanation_figure
from bater.report.gallery import evading_figure, gallery_figure
from bater.report.layers import layers_figure, shown_layers
from bater.report.overview import overview_png
from bater.report.page import render_page
from bater.report.results import Results
from bater.report.scores import roc_figure, scores_figure
from bater.report.style import house_style, png
from bater.report.training import posterior_figure, training_figure, was_trained

PRIVATE_PAGE = "private.html"
# The others show images, class names, the threshold, or the features that an attacker must match.
_PUBLIC = ("roc", "comparison", "evasion", "evasion_curve", "defences", "training", "posterior")


def draw_figures(results: Results) -> dict[str, bytes]:
    """Draw every figure that the run has data for, and return their PNG bytes by name."""
    optional = {
        "layers": (layers_figure, len(results.references) and shown_layers(results)),
        "training": (training_figure, len(results.training)),
        "posterior": (posterior_figure, was_trained(results)),
        "comparison": (comparison_figure, results.ran("detectors") and results.attacks),
        "evasion": (evasion_figure, results.adaptive_attacks),
        "evasion_curve": (evasion_curve_figure, results.ran("evasion_curve")),
        "evading": (evading_figure, results.adaptive_attacks and results.adaptive_images),
        "defences": (defences_figure, results.ran("defences")),
        "classes": (classes_figure, len(results.by_class) and not results.sparse_classes),
        "networks": (networks_figure, results.ran("networks")),
    }
    explained = results.explanations.items()
    with house_style():
        return {
            "overview": overview_png(results),
            "scores": png(scores_figure(results)),
            "roc": png(roc_figure(results)),
            "gallery": png(gallery_figure(results)),
            **{name: png(draw(results)) for name, (draw, possible) in optional.items() if possible},
            **{f"explanation-{name}": png(explanation_figure(one)) for name, one in explained},
        }


def write_report(results: Results, folder: Path, page: Path) -> None:
    """Write the public page to `page`, and replace `folder` with one that holds its figures.

    The whole report goes to `PRIVATE_PAGE` beside `page`, and its other figures to a folder of that stem.
    """
    figures, private_page = draw_figures(results), page.with_name(PRIVATE_PAGE)
    public = {name: data for name, data in figures.items() if name in _PUBLIC}
    others = {name: data for name, data in figures.items() if name not in _PUBLIC}
    text, private_text = render_page(results, public), render_page(results, figures, private=True)
    _write_figures(folder, public, private=False)
    write_text(page, text)
    _write_figures(private_page.with_suffix(""), others, private=True)
    write_text(private_page, private_text, private=True)


def _write_figures(folder: Path, figures: dict[str, bytes], *, private: bool) -> None:
    with replacing(folder, private=private) as partial:
        partial.mkdir()
        for name, data in figures.items():
            (partial / f"{name}.png").write_bytes(data)
