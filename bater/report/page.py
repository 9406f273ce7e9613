"""The report as one HTML file that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from bater.evaluation.metrics import CLEAN
from bater.evaluation.roc import CONFIDENCE, FPR_PERCENTS
from bater.report import wording
from bater.report.gallery import EXAMPLES
from bater.report.histograms import shown_class
from bater.report.layers import MOST_LAYERS
from bater.report.results import Results
from bater.report.style import class_label, line_style

FEW_SUCCESSES = 100


def render_page(results: Results, figures: Mapping[str, bytes]) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        auc=wording.auc,
        in_255ths=wording.in_255ths,
        number=wording.number,
        percent=wording.percent,
        target=wording.target,
        titled=wording.title,
        thousands="{:,}".format,
    )
    template = environment.from_string(files("bater.report").joinpath("page.html.jinja").read_text("utf-8"))
    labels = [(class_label(results.classes, label), name) for label, name in enumerate(results.classes)]
    return template.render(
        metrics=results.metrics,
        detector=results.description,
        fpr=results.calibration.fpr,
        data=results.images[CLEAN].info.name,
        flagged={name: int(rows["flagged"].sum()) for name, rows in results.counted.items()},
        colours={name: line_style(name, results.attacks)["color"] for name in results.attacks},
        figures={name: b64encode(data).decode() for name, data in figures.items()},
        shown_class=results.classes[shown_class(results)],
        renamed=[(label, name) for label, name in labels if label != name],
        single_attack=results.single_attack.to_dict("records"),
        layers=results.layers.sort_values("auc", ascending=False, kind="stable").to_dict("records"),
        confidence=CONFIDENCE,
        fpr_percents=FPR_PERCENTS,
        few_successes=FEW_SUCCESSES,
        examples=EXAMPLES,
        most_layers=MOST_LAYERS,
    )
