"""The report as one HTML file that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Mapping

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bater.evaluation.metrics import CLEAN
from bater.report import criteria, informed, layers, overview, staffing, verdict, wording
from bater.report.aucs import MOST_NAMED, comparison_rows, transfer_tables, weakest_classes
from bater.report.defences import before_and_after, near_chance
from bater.report.experiments import audit_rows, experiment_tables
from bater.report.gallery import evading_strips, strips
from bater.report.layers import shown_class
from bater.report.results import Results
from bater.report.style import line_style
from bater.report.training import posterior_summary
from bater.runtime.rates import CONFIDENCE, FPR_PERCENTS

FEW_SUCCESSES = 100


def render_page(results: Results, figures: Mapping[str, bytes], *, private: bool = False) -> str:
    """Return the report's HTML, with `figures`, which are PNG bytes by name, embedded in it.

    Only a `private` page names the data, the classes, the networks, and the detector's weak spots.
    """
    environment = Environment(
        loader=PackageLoader("bater.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        auc=wording.auc,
        corruption_title=wording.corruption_title,
        in_255ths=wording.in_255ths,
        network_title=wording.network_title,
        number=wording.number,
        percent=wording.percent,
        target=wording.target,
        titled=wording.title,
        thousands="{:,}".format,
    )
    environment.tests.update(known=pd.notna, unseen=verdict.is_unseen, unsettled=informed.is_unsettled)
    adaptive, compared = results.metrics.get("adaptive", {}), results.ran("detectors")
    # As globals, so that the macros see them too.
    environment.globals.update(
        private=private,
        metrics=results.metrics,
        detector=results.description,
        fpr=results.calibration.fpr,
        data=results.images[CLEAN].info.name,
        verdict=verdict.verdict(results.metrics, results.calibration.fpr, results.model_labelled),
        preprocessing=results.description.network.preprocessing,
        alarm_signals=_alarm_signals(results),
        model_labelled=wording.MODEL_LABELLED if results.model_labelled else "",
        fooled=wording.fooled(results.model_labelled),
        by_label="the model's answer on" if results.model_labelled else "the true class of",
        sparse_classes=results.sparse_classes,
        criteria=criteria,
        staffing=staffing,
        rates=staffing.rate_rows(results),
        provenance=results.provenance,
        questions=verdict.QUESTIONS,
        sampled_attacks=results.sampled_attacks,
        adaptive=adaptive if adaptive.get("evasion") is not None else None,
        adaptive_attacks=informed.adaptive_attacks(adaptive),
        corruptions=results.metrics.get("harmless", {}),
        flagged={name: int(rows["flagged"].sum()) for name, rows in results.counted.items()},
        colours={name: line_style(name, results.attacks)["color"] for name in results.counted},
        figures={name: b64encode(data).decode() for name, data in figures.items()},
        shown_class=results.classes[shown_class(results)],
        explained=list(results.explanations),
        renamed=_renamed_classes(results),
        comparison=comparison_rows(results) if compared else [],
        transfer=transfer_tables(results) if compared else {},
        weakest=weakest_classes(results),
        experiments=experiment_tables(results),
        near_chance=near_chance(results),
        before_and_after=before_and_after(results),
        posterior=posterior_summary(results),
        audits=audit_rows(results),
        single_attack=results.single_attack.to_dict("records"),
        layers=results.layers.sort_values("auc", ascending=False, kind="stable").to_dict("records"),
        confidence=CONFIDENCE,
        fpr_percents=FPR_PERCENTS,
        few_successes=FEW_SUCCESSES,
        most_layers=layers.MOST_LAYERS,
        most_in_layers=layers.MOST_ATTACKS,
        most_in_overview=overview.MOST_ATTACKS,
        most_named=MOST_NAMED,
    )
    return environment.get_template("page.html.jinja").render()


def _alarm_signals(results: Results) -> dict[str, list[str]]:
    """Return the names of the signals that each alarm reads, by the alarm's name."""
    signal_of = {each.name: each.signal for each in results.features}
    return {
        name: list(dict.fromkeys(signal_of[feature] for feature in alarm.features))
        for name, alarm in results.description.regression.alarms.items()
    }


def _renamed_classes(results: Results) -> list[tuple[str, str]]:
    """Return the short and the full name of each class that the figures show under another name.

    Of more than MOST_NAMED classes, the figures name only those of the images that they show.
    """
    shown = set(range(len(results.classes)))
    if len(shown) > MOST_NAMED:
        shown = {shown_class(results), *(row["predicted"] for row in overview.shown_copies(results))}
        for strip in (*strips(results), *evading_strips(results)):
            shown.update(strip.examples["label"], strip.examples["predicted"])
    names = [(results.class_labels[label], results.classes[label]) for label in sorted(shown)]
    return [(short, name) for short, name in names if short != name]
