import numpy as np
import pytest
import torch
from torch import nn

from bater.attacks.standard.run import attack_table, choose_targets
from bater.data.store import CALIBRATION, EVALUATION, FIT, ImageTable
from bater.settings import AttackSettings
from tests.models.small import SHAPE, Residual, image_table, wrap

SIDES = [CALIBRATION, EVALUATION, FIT, EVALUATION, EVALUATION] * 4


@pytest.fixture
def clean(tmp_path):
    pixels = torch.randint(256, (20, *SHAPE), dtype=torch.uint8)
    return image_table(tmp_path / "clean.parquet", pixels, torch.arange(20) % 3, SIDES)


def settings(**options):
    return AttackSettings(eps=0.01, batch_size=5, pgd={"steps": 3}, cw={"steps": 5, "searches": 1}, **options)


@pytest.mark.parametrize("name", ["fgsm", "pgd", "cw"])
@pytest.mark.parametrize("rounded", [True, False])
def test_every_copy_is_kept_on_its_sources_side_with_its_true_size_and_no_verdict(
    name, rounded, clean, tmp_path
):
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)))
    attack_table(name, settings(round_to_8_bits=rounded), network, clean, 0, tmp_path / "out")
    attacked, targets = ImageTable(tmp_path / "out"), np.array(SIDES) != CALIBRATION
    assert attacked.columns == ["source", "side", "label", "linf", "l2", "pixels"]
    assert attacked.read(attacked.columns[:3]).equals(clean.read(attacked.columns[:3]).filter(targets))
    pixels = attacked.pixels(attacked.read())
    assert pixels.dtype == (np.uint8 if rounded else np.float32)
    change = (pixels / (255 if rounded else 1) - clean.pixels(clean.read())[targets] / 255).reshape(16, -1)
    assert change.any()
    np.testing.assert_allclose(attacked.column("linf"), np.abs(change).max(1), atol=1e-6)
    np.testing.assert_allclose(attacked.column("l2"), np.linalg.norm(change, axis=1), atol=1e-6)


def test_the_file_depends_on_the_seed_alone(clean, tmp_path):
    network, written = wrap(Residual()), []
    for outside, seed in enumerate([0, 0, 1]):
        torch.manual_seed(outside)
        attack_table("pgd", settings(), network, clean, seed, tmp_path / "out")
        written.append((tmp_path / "out").read_bytes())
    assert written[0] == written[1] != written[2]


@pytest.mark.parametrize(
    ("sides", "limit", "fit", "evaluation"),
    [
        (SIDES, 0, 4, 12),
        (SIDES, 99, 4, 12),
        (SIDES, 8, 2, 6),
        (SIDES, 2, 1, 1),
        ([FIT] * 9 + [EVALUATION], 3, 2, 1),
        ([EVALUATION] * 5, 0, 0, 5),
        ([FIT] * 5, 3, 3, 0),
    ],
)
def test_targets_come_from_both_sides_in_proportion(sides, limit, fit, evaluation):
    sides = np.array(sides)
    assert sorted(sides[choose_targets(sides, limit)]) == [EVALUATION] * evaluation + [FIT] * fit


def test_an_attack_that_starts_from_other_images_takes_them_from_the_fitting_side(clean, tmp_path):
    layer = nn.Linear(32, 3)
    pixels = clean.pixels(clean.read())
    # Least squares, so that it classifies all twenty images correctly.
    flat = torch.tensor(pixels).flatten(1) / 255
    layer.weight.data = (flat.pinverse() @ (10 * torch.eye(3)[torch.arange(20) % 3])).T
    network = wrap(nn.Sequential(nn.Flatten(), layer), -20.0)
    extra = {"swap": {"foolbox": "DatasetAttack", "hold": 0}}
    attack_table("swap", settings(extra=extra), network, clean, 0, tmp_path / "out")
    attacked = ImageTable(tmp_path / "out")
    assert attacked.column("l2").all()
    allowed = {image.tobytes() for image in pixels[np.array(SIDES) == FIT]}
    assert {image.tobytes() for image in attacked.pixels(attacked.read())} <= allowed
