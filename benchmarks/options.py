"""BATer's options, each changed alone and judged by cross-validated AUC on the fitting split."""

from bater.detectors.fitting import FittingSplit, fit_regression
from benchmarks.variants import AS_PUBLISHED, changed_settings, feature_tables, fitting_split_only, sample_all

CHANGES: list[dict[str, object]] = [
    {},
    {"detector.selection": "greedy"},
    {"detector.selection": "ranked"},
    {"detector.max_share": 1},
    {"detector.rules": "one"},
    {"detector.rules": "per_attack"},
    {"features.reduce": "min"},
    {"features.reduce": "mean"},
    {"features.reduce": "pooled"},
    {"features.distance": "kl"},
    {"sample.pca": 32},
    {"sample.passes": 1},
    {"sample.passes": 8},
    {"references.per_class": 20},
    {"references.per_class": 100},
    {"references.per_class": 1600},
]


def main() -> None:
    sampled = None
    with fitting_split_only():
        for changes in CHANGES:
            settings = changed_settings(AS_PUBLISHED | changes)
            if changes and settings == changed_settings(AS_PUBLISHED):
                continue
            if sampled != (settings.sample, settings.references):
                sample_all(settings)
                sampled = settings.sample, settings.references
            split = FittingSplit(feature_tables(settings), settings.detector)
            layers = fit_regression(split).layers
            aucs = ", ".join(f"{name} {auc:.4f}" for name, auc in split.aucs_by_attack(layers).items())
            print(f"{changes or 'as set'}: {aucs} ({', '.join(layers)})", flush=True)


if __name__ == "__main__":
    main()
