"""Cross-validated AUC of the combined detector without each part, and with each candidate feature added.

Only the fitting split is used.
"""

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
from benchmarks.leads import WithCandidates
from benchmarks.variants import changed_settings, fitting_split_only
from stages import paths
from stages.network import trained_network

PARTS = {
    "the margin": "^/(log_)?doubt",
    "the entropy": "^/entropy",
    "all input transforms": "^/(contrast|shift|smooth|shrink)",
    **{f"the {name} transform": f"^/{name}" for name in ("contrast", "shift", "smooth", "shrink")},
    "the textures": r"\[",
    "BATer's distance": "log_distance",
}
CANDIDATES = ("channel_wasserstein", "neighbours")


def variants(features: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the name of each variant of the detector, with the features that it keeps."""
    own = [name for name in features if "candidate_" not in name]
    yield "as it is", own
    for part, pattern in PARTS.items():
        yield f"without {part}", [name for name in own if not re.search(pattern, name)]
    for candidate in CANDIDATES:
        yield f"with {candidate}", own + [name for name in features if f"candidate_{candidate}" in name]


def clean_only_auc(tables: FeatureTables, settings: DetectorSettings) -> float:
    """The mean AUC over the attacks of a detector that was fitted on clean images only."""
    regression = fit_regression(FittingSplit(tables, settings.model_copy(update={"rules": "clean_only"})))
    clean = regression.score_rows(tables.clean)
    attacked = [regression.score_rows(rows.query("adversarial")) for rows in tables.attacked.values()]
    return fmean(mannwhitneyu(each, clean).statistic / (len(each) * len(clean)) for each in attacked)


def main() -> None:
    settings = changed_settings({"detector.name": "combined", "detector.layers": "auto"})
    sets = ["clean", *fitted_attacks(settings.attack.names, settings.detector)]
    with fitting_split_only(sets), patch("bater.detectors.methods.combined.METHOD", WithCandidates):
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
