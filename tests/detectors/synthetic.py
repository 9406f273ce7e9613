"""Feature tables in which we know which layer sees which attack."""

import numpy as np
import pandas as pd

from bater.fitting.tables import FeatureTables, mark_adversarial
from bater.runtime.alarms import Column

LAYER_SIZES = {"noise": 5, "big": 900, "small": 10, "other": 50}
SHIFTS = {"loud": {"big": 30, "small": 30}, "quiet": {"other": 3}}


def feature_tables(seed=0, sides=(200, 200, 600), shifts=SHIFTS, success=0.8):
    rng = np.random.default_rng(seed)
    count = sum(sides)

    def rows(shift, wrong):
        features = {f"{layer}/distance": rng.normal(shift.get(layer, 0), 1, count) for layer in LAYER_SIZES}
        return pd.DataFrame(
            {
                "source": np.arange(count)[::-1],
                "side": np.repeat(["calibration", "fit", "evaluation"], sides),
                "label": 0,
                "predicted": (rng.random(count) < wrong).astype(int),
                "confidence": 0.9,
                **features,
            }
        )

    clean = rows({}, 0.1)
    attacked = {
        name: rows(shift, success).assign(linf=0.1, l2=1.0)[sides[0] :] for name, shift in shifts.items()
    }
    columns = [Column(f"{layer}/distance", "wasserstein", layer) for layer in LAYER_SIZES]
    marked = {name: mark_adversarial(each, clean) for name, each in attacked.items()}
    return FeatureTables(clean, marked, columns, {"wasserstein": list(LAYER_SIZES)}, LAYER_SIZES)
