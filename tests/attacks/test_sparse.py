import numpy as np
import pytest
import torch

from bater.attacks.jsma import jsma
from bater.attacks.standard.sparse import sparse_table
from bater.data.store import EVALUATION, FIT, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.settings import AttackSettings
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import build_detector, pictures


def test_jsma_changes_the_values_that_matter_most_and_stops_when_it_is_sure():
    weights = torch.zeros(256)
    weights[:40] = torch.linspace(30, 20, 40)
    images = torch.zeros(5, 1, 16, 16)

    def model(points):
        return torch.stack([torch.full((len(points),), 10.0), points.flatten(1) @ weights], 1)

    torch.manual_seed(0)
    attacked = jsma(model, images, torch.zeros(5).long())
    assert (model(attacked).argmax(1) == 1).all()
    for changed in attacked.flatten(1):
        assert 1 <= changed.count_nonzero() <= 3
        assert changed[: changed.count_nonzero()].all()


@pytest.mark.parametrize("name", ["sparse_l1", "sparse_l0"])
def test_sparse_attacks_fool_on_few_values_of_the_evaluation_split_alone(name, tmp_path):
    model, pixels, labels = build_detector("twin").classifier, pictures(12), np.arange(12) % 3
    clean = tiny_table(tmp_path / "clean", pixels, labels, [FIT, EVALUATION] * 6)
    settings = AttackSettings.model_validate({"sparse": {"l1_eps": 40.0, "steps": 100}})
    sparse_table(name, settings, BayesianNetwork(model.passes[0], {}), clean, 0, tmp_path / name)
    table = ImageTable(tmp_path / name)
    attacked = table.pixels(table.read())
    assert table.column("source").tolist() == [1, 3, 5, 7, 9, 11]
    change = (attacked / 255 - pixels[1::2] / 255).reshape(6, -1)
    assert name == "sparse_l0" or abs(change).sum(1).max() <= 40 + 1e-3
    assert np.count_nonzero(change, axis=1).max() < 128
    assert (model(torch.from_numpy(attacked) / 255).argmax(1).numpy() != labels[1::2]).mean() >= 0.5


def test_an_extra_attack_keeps_its_name():
    settings = AttackSettings.model_validate({"extra": {"sparse_l1": {"foolbox": "L1FMNAttack"}}})
    assert settings.sparse_names == ["sparse_l0"]
