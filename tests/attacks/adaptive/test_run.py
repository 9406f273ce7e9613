import numpy as np
import pytest
import torch

from bater.attacks.adaptive.attack import Guides
from bater.attacks.adaptive.methods import ATTACKS
from bater.attacks.adaptive.search import adaptive_table
from bater.data.store import CALIBRATION, EVALUATION, FIT, ImageTable
from bater.evaluation.evasion import read_attempts
from bater.settings import ADAPTIVE_ATTACKS, AdaptiveSettings, AttackSettings
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import build_detector, noise, pictures

SIDES = np.array([EVALUATION, FIT, CALIBRATION, EVALUATION] * 6)
PIXELS, LABELS = pictures(24), np.arange(24) % 3
PIXELS[1] = noise(1)[0]
LABELS[[3, 5]] = 1  # mistakes, on the evaluation and the fitting side
CHOSEN = np.flatnonzero(SIDES == EVALUATION)


@pytest.fixture(scope="module")
def detector():
    return build_detector(method="channels")


@pytest.fixture
def attack(detector, tmp_path):
    clean = tiny_table(tmp_path / "clean", PIXELS, LABELS, SIDES)

    def attack(name, images=7, seed=0, **shared):
        own = AdaptiveSettings(images=images, steps=6, queries=9, restarts=2)
        shared = AttackSettings(batch_size=4, **shared)
        adaptive_table(name, own, shared, detector, clean, seed, tmp_path / "out")
        table = ImageTable(tmp_path / "out")
        return read_attempts({name: tmp_path / "out"}), table.pixels(table.read())

    return attack


def test_each_default_attack_has_a_file():
    assert set(ADAPTIVE_ATTACKS) <= set(ATTACKS.names())


@pytest.mark.parametrize("name", ATTACKS.names())
@pytest.mark.parametrize("rounded", [True, False])
def test_the_table_holds_the_verdicts_on_its_own_pixels(name, rounded, attack, detector):
    rows, pixels = attack(name, eps=0.31, round_to_8_bits=rounded)
    assert set(rows.columns) == set(read_attempts({}).columns)
    assert rows["source"].tolist() == CHOSEN[:7].tolist()
    assert pixels.dtype == (np.uint8 if rounded else np.float32)
    change = (pixels / (255 if rounded else 1) - PIXELS[CHOSEN[:7]] / 255).reshape(7, -1)
    assert 0 < np.abs(change).max() <= (79 / 255 if rounded else 0.31) + 1e-6
    np.testing.assert_allclose(rows["linf"], np.abs(change).max(1), atol=1e-6)
    np.testing.assert_allclose(rows["l2"], np.linalg.norm(change, axis=1), atol=1e-5)
    verdicts = detector.scan(pixels)
    np.testing.assert_allclose(rows["score"], verdicts.score, atol=1e-3)
    assert rows["evaded"].tolist() == ((verdicts.label != LABELS[CHOSEN[:7]]) & ~verdicts.flagged).tolist()
    assert rows["step"].notna().tolist() == rows["evaded"].tolist()
    assert rows["source_correct"].tolist() == (CHOSEN[:7] != 3).tolist()
    assert set(rows["budget"]) == {18 if name == "gradient_free" else 12}


@pytest.mark.parametrize("name", ATTACKS.names())
def test_with_no_budget_only_a_clean_mistake_evades(name, attack):
    rows, pixels = attack(name, images=0, eps=0.003)
    np.testing.assert_array_equal(pixels, PIXELS[CHOSEN])
    assert rows[rows["evaded"]][["source", "step"]].to_numpy().tolist() == [[3, 0]]


@pytest.mark.parametrize("name", ["matching", "gradient_free"])
def test_with_no_limit_the_guide_itself_evades(name, attack):
    rows, _ = attack(name, eps=1.0)
    assert rows["step"].tolist() == [1, 0, 1, 1, 1, 1, 1]


def test_the_result_depends_on_the_seed_alone(attack):
    results = []
    for outside, seed in enumerate([0, 0, 1]):
        torch.manual_seed(outside)
        results.append(attack("gradient_free", seed=seed, eps=0.1)[1].tobytes())
    assert results[0] == results[1] != results[2]


def test_guides_are_correct_and_unflagged_images_of_the_fitting_side(detector, tmp_path):
    guides = Guides.from_fitting_split(detector, tiny_table(tmp_path / "clean", PIXELS, LABELS, SIDES))
    expected = [i for i in (9, 13, 17, 21) if not detector.scan(PIXELS[[i]]).flagged[0]]
    np.testing.assert_array_equal((guides.images * 255).round(), PIXELS[expected])
    none = tiny_table(tmp_path / "none", PIXELS, LABELS, [EVALUATION] * 24)
    assert not len(Guides.from_fitting_split(detector, none).images)
