"""How far distances between block means depart from the exact ones, on the fitting side."""

import numpy as np
import pandas as pd

from bater.detectors.fitting import FittingSide
from bater.detectors.folder import DetectorFolder
from benchmarks.variants import changed_settings, feature_tables, fitting_side_only, sample_all
from stages import paths

EXACT = 0


def main() -> None:
    layers = DetectorFolder(paths.DETECTOR).description.regression.layers
    distances = {}
    with fitting_side_only():
        for blocks in (EXACT, 32, 128, 512):
            settings = changed_settings({"sample.blocks": blocks, "detector.layers": layers})
            sample_all(settings)
            tables = feature_tables(settings)
            distances[blocks] = pd.concat([tables.clean, *tables.attacked.values()])[
                tables.features
            ].to_numpy()
            aucs = FittingSide(tables, settings.detector).aucs_by_attack(layers)
            print(f"{blocks or 'exact'}: AUC " + ", ".join(f"{name} {auc:.4f}" for name, auc in aucs.items()))
            if blocks != EXACT:
                shortfalls = 1 - distances[blocks] / distances[EXACT]
                for feature, shortfall in zip(tables.features, shortfalls.T, strict=True):
                    print(f"  {feature} short by {np.median(shortfall):.2%}, at most {shortfall.max():.2%}")


if __name__ == "__main__":
    main()
