"""The default's adaptive attacks on a frozen detector, which no training run can make easier or harder."""

import numpy as np
import pytest

import bater
from bater.attacks.adaptive.multi_targeted import survivors_table
from bater.attacks.adaptive.search import adaptive_table
from bater.data.store import EVALUATION, FIT, ImageTable
from bater.settings import AdaptiveSettings, AttackSettings
from tests.attacks.adaptive.tables import tiny_table
from tests.released.images import bars
from tests.released.test_35124ff import STORED

IMAGES, GUIDES = 60, 30
# In grey levels, and little more than an evasion takes: at 89, under half of the images evade.
LEVELS = 96
# Either attack reaches 0.97 here. The margin is for another CPU's rounding.
LEAST_SHARE = 0.85
SHORTER = AdaptiveSettings(long_steps=60)


def evasions(folder, first):
    """The shares that evade after `selective` with the settings `first`, and after the survivors' attack."""
    detector = bater.load(STORED / "invariant_fast", device="cpu")
    pixels, labels = np.stack(bars(IMAGES + GUIDES, seed=11))[:, None], np.arange(IMAGES + GUIDES) % 3
    clean = tiny_table(folder / "clean", pixels, labels, [EVALUATION] * IMAGES + [FIT] * GUIDES)
    given = AttackSettings(eps=LEVELS / 255), detector, clean, 0
    adaptive_table("selective", first, *given, folder / "first")
    survivors_table({"selective": folder / "first"}, SHORTER, *given, folder / "second")
    evaded, shares = set(), []
    for table in (ImageTable(folder / "first"), ImageTable(folder / "second")):
        for rows in table.batches(IMAGES):
            # Judged here, from the stored pixels, and not by the attack's own columns.
            found, sources = table.pixels(rows), rows["source"].to_numpy()
            assert np.abs(found.astype(int) - pixels[sources]).max() <= LEVELS
            verdicts = detector.scan(found)
            evaded |= set(sources[(verdicts.label != labels[sources]) & ~verdicts.flagged])
        shares.append(len(evaded) / IMAGES)
    return shares


@pytest.mark.slow
def test_selective_evades_on_most_images(tmp_path):
    first, both = evasions(tmp_path, AdaptiveSettings())
    assert LEAST_SHARE <= first <= both


@pytest.mark.slow
def test_the_survivors_attack_evades_on_most_that_a_feeble_attack_left(tmp_path):
    first, both = evasions(tmp_path, AdaptiveSettings(steps=1, restarts=1))
    assert first < 0.1
    assert both >= LEAST_SHARE
