from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bater.data.corruptions import CORRUPTIONS
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.fitting.added_rows import with_corrupted_negatives
from bater.fitting.tables import FeatureTables
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import pictures

SPLITS = [CALIBRATION, FIT, EVALUATION, FIT]
BRIGHTNESS = SimpleNamespace(features=lambda pixels: pd.DataFrame({"/mean": pixels.mean((1, 2, 3))}))


@pytest.mark.parametrize(("kinds", "copies"), [([], 0), (["brightness"], 1), (list(CORRUPTIONS), 3)])
def test_copies_come_from_the_fitting_split_alone_and_keep_their_source(kinds, copies, tmp_path):
    pixels = pictures(4)
    clean = tiny_table(tmp_path / "clean", pixels, np.arange(4) % 3, SPLITS)
    rows = pd.DataFrame({"source": range(4), "side": SPLITS}).join(BRIGHTNESS.features(pixels))
    added = with_corrupted_negatives(FeatureTables(rows, {}, [], {}, {}), BRIGHTNESS, clean, kinds, 0).clean[
        4:
    ]
    assert added["source"].tolist() == [1] * copies + [3] * copies
    assert (added["side"] == FIT).all()
    ratios = added["/mean"].to_numpy() / rows["/mean"][added["source"]].to_numpy()
    assert ((ratios > 0.5) & (ratios < 1.25) & (ratios != 1)).all()
