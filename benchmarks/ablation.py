"""The combined detector less each part, and with each other lead, cross-validated on the fitting side."""

import re
from collections.abc import Iterator
from statistics import fmean
from unittest.mock import patch

from scipy.stats import mannwhitneyu

from bater.data.store import ImageTable
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import FittingSplit, fit_regression, fitted_attacks
from bater.evaluation.paper.trials import measure
from bater.settings import DetectorSettings
from benchmarks.leads import Leads
from benchmarks.variants import changed_settings, fitting_split_only
from stages import paths
from stages.network import trained_network

PARTS = {
    "the margin": "^/(log_)?doubt",
    "the entropy": "^/entropy",
    "all views": "^/(contrast|shift|smooth|shrink)",
    **{f"the {view} view": f"^/{view}" for view in ("contrast", "shift", "smooth", "shrink")},
    "the textures": r"\[",
    "BATer's distance": "log_distance",
}
LEADS = ("channel_wasserstein", "neighbours")


def variants(features: list[str]) -> Iterator[tuple[str, list[str]]]:
    own = [name for name in features if "lead_" not in name]
    yield "as it is", own
    for part, pattern in PARTS.items():
        yield f"less {part}", [name for name in own if not re.search(pattern, name)]
    for lead in LEADS:
        yield f"with {lead}", own + [name for name in features if f"lead_{lead}" in name]


def clean_only_auc(tables: FeatureTables, settings: DetectorSettings) -> float:
    """The mean over the attacks, none of which it has seen."""
    regression = fit_regression(FittingSplit(tables, settings.model_copy(update={"rules": "clean_only"})))
    clean = regression.score_rows(tables.clean)
    attacked = [regression.score_rows(rows.query("adversarial")) for rows in tables.attacked.values()]
    return fmean(mannwhitneyu(each, clean).statistic / (len(each) * len(clean)) for each in attacked)


def main() -> None:
    settings = changed_settings({"detector.name": "combined", "detector.layers": "auto"})
    sets = ["clean", *fitted_attacks(settings.attack.names, settings.detector)]
    with fitting_split_only(sets), patch("bater.detectors.methods.combined.METHOD", Leads):
        images = {name: ImageTable(paths.images(name)) for name in sets}
        tables = measure(trained_network(settings), ImageTable(paths.images("train")), images, settings)
    for name, kept in variants(tables.features):
        dropped = set(tables.features) - set(kept)
        fewer = FeatureTables(tables.clean.drop(columns=list(dropped)), tables.attacked, tables.layer_sizes)
        aucs = FittingSplit(fewer, settings.detector).aucs_by_attack(list(tables.layer_sizes), tuned=True)
        aucs["clean-only"] = clean_only_auc(fewer, settings.detector)
        print(f"{name}: " + ", ".join(f"{attack} {auc:.4f}" for attack, auc in aucs.items()), flush=True)


if __name__ == "__main__":
    main()
