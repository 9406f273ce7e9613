"""How far distances between block means depart from the exact ones, on the fitting split."""

import numpy as np
import pandas as pd

from bater.detectors.fitting import FittingSplit
from benchmarks.variants import AS_PUBLISHED, changed_settings, feature_tables, fitting_split_only, sample_all

EXACT = 0


def main() -> None:
    layers = ["pool1", "logits"]  # those that BATer chooses in the default run
    distances = {}
    with fitting_split_only():
        for blocks in (EXACT, 32, 128, 512):
            settings = changed_settings(AS_PUBLISHED | {"sample.blocks": blocks, "detector.layers": layers})
            sample_all(settings)
            tables = feature_tables(settings)
            distances[blocks] = pd.concat([tables.clean, *tables.attacked.values()])[
                tables.features
            ].to_numpy()
            aucs = FittingSplit(tables, settings.detector).aucs_by_attack(layers)
            print(f"{blocks or 'exact'}: AUC " + ", ".join(f"{name} {auc:.4f}" for name, auc in aucs.items()))
            if blocks != EXACT:
                shortfalls = 1 - distances[blocks] / distances[EXACT]
                for feature, shortfall in zip(tables.features, shortfalls.T, strict=True):
                    print(f"  {feature} short by {np.median(shortfall):.2%}, at most {shortfall.max():.2%}")


if __name__ == "__main__":
    main()
