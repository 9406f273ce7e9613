import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit
from scipy.stats import bernoulli
from torch import nn

from bater.core.errors import InputError
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.models.model import Model
from bater.settings import TrainSettings, parse_settings
from bater.settings.defences import ComparisonSettings
from bater.studies.defences.comparison import alarm_metrics
from bater.studies.defences.cost import prediction_flops, training_flops
from bater.studies.defences.outliers import read_outliers, require_outliers
from bater.studies.defences.predictive import Plain
from bater.studies.defences.reactive import Purified
from bater.studies.defences.robustness import robustness_table, selective_hits
from bater.training.threat_models.base import NoisyThreatModel
from tests.models.small import CPU, SHAPE, image_table, wrap

SIZE = math.prod(SHAPE)


def by_brightness(mode="twin"):
    """A network whose margin for class 1 is the sum of the pixels minus half their number."""
    layer = nn.Linear(SIZE, 2)
    layer.weight.data, layer.bias.data = (
        torch.tensor([[0.0], [1.0]]).repeat(1, SIZE),
        torch.tensor([0, -SIZE / 2]),
    )
    return wrap(nn.Sequential(nn.Flatten(), layer), mode=mode, mean=[0.0], std=[1.0])


def flat(values):
    return torch.tensor(values).view(-1, 1, 1, 1).expand(-1, *SHAPE).clone()


def plain():
    return Plain(Model.draw(by_brightness(), 1, 0))


def test_accuracy_nll_and_entropy_under_attack_match_the_closed_form():
    levels = [0.55, 0.62, 0.7, 0.75]
    settings = ComparisonSettings(eps=[1.0, 0.5], steps=20)
    table = robustness_table(plain(), flat(levels), torch.ones(4, dtype=torch.int64), None, settings)
    for row in table.query("attack != 'pgd_plus'").itertuples():
        leads = SIZE * (np.array(levels) - 0.5) - row.eps * math.sqrt(SIZE)
        expected = [
            (leads > 0).mean(),
            -np.log(expit(leads)).mean(),
            bernoulli(expit(leads)).entropy().mean(),
            0,
        ]
        assert [row.accuracy, row.nll, row.entropy_expected, row.entropy_information] == pytest.approx(
            expected, abs=1e-3
        )
    assert table.query("attack == 'pgd_plus'")["accuracy"].tolist() == [0.75, 0.5]


def test_the_selective_attack_lets_outliers_in_and_pushes_digits_out():
    images, outliers = flat([0.7, 0.8]), flat([0.5 + 1e-3, 0.55])
    settings = ComparisonSettings(eps=[0.1, 0.6, 1.0], steps=20)
    table = robustness_table(plain(), images, torch.ones(2, dtype=torch.int64), outliers, settings)
    assert table.dropna(subset="selective")["selective"].tolist() == [1, 1, 0.5, 0]


def test_a_tie_in_entropy_goes_to_the_earlier_image():
    assert selective_hits(torch.zeros(4), torch.tensor([False, False, True, True])) == (0, 2)


def test_the_attack_is_not_stopped_by_a_reactive_defence_whose_gradient_vanishes():
    stored, labels = flat([0.3, 0.7]), torch.arange(2)
    model = Purified(Model.draw(by_brightness(), 1, 0).passes, NoisyThreatModel(0.01), stored, labels, True)
    point = stored.clone().requires_grad_()
    assert not torch.autograd.grad(model(point)[:, 0].sum(), point)[0].any()
    midpoint = 0.2 * math.sqrt(SIZE)
    settings = ComparisonSettings(eps=[0.95 * midpoint, 1.05 * midpoint], steps=10)
    assert robustness_table(model, stored, labels, None, settings).query("attack == 'pgd'")[
        "accuracy"
    ].tolist() == [1, 0]


@pytest.mark.parametrize("online", [True, False])
def test_the_attack_reaches_the_nearest_stored_image_of_another_class_and_not_just_a_likely_class(online):
    stored = torch.full((3, SIZE), 0.5)
    stored[1, : SIZE // 2], stored[2, SIZE // 2 :] = 0.6, 1.0
    stored = stored.view(3, *SHAPE)
    # The first image's runner-up is the far class.
    logits = torch.tensor([[30.0, 0, 25], [0, 30, 0], [0, 0, 30]])
    model = Purified([lambda _: logits], NoisyThreatModel(0.01), stored, torch.arange(3), online)
    midpoint = float((stored[1] - stored[0]).norm()) / 2
    settings = ComparisonSettings(eps=[0.95 * midpoint, 1.05 * midpoint], steps=20)
    table = robustness_table(model, stored[:1], torch.tensor([0]), None, settings)
    assert table.query("attack == 'pgd'")["accuracy"].tolist() == [1, 0]


def test_an_image_evades_the_margin_alarm_if_it_can_cross_by_more_than_the_threshold(tmp_path):
    calibration, evaluation = [*range(148, 167)], [135, 150, 157, 160, 200, 100]
    pixels = flat([*calibration, 60, *evaluation]).byte()
    labels = torch.tensor([1] * 19 + [0] + [1] * 6)
    clean = image_table(tmp_path / "clean", pixels, labels, [CALIBRATION] * 19 + [FIT] + [EVALUATION] * 6)
    settings = parse_settings({"attack": {"eps": 0.2}, "adaptive": {"attacks": ["selective"], "restarts": 1}})
    measured = alarm_metrics(plain(), clean, settings, CPU)
    # The alarm covers 107 to 148, and the budget is 51. So all up to 157 evade, as does the clean mistake.
    assert (measured["clean_accuracy"], measured["fpr"], measured["evasion"]) == pytest.approx(
        (5 / 6, 1 / 6, 4 / 6), abs=1e-3
    )


def test_costs_are_counted_as_by_hand(tmp_path):
    network, product = by_brightness("bayesian"), 2 * SIZE * 2
    assert prediction_flops(Plain(Model.draw(network, 3, 0)), flat([0.5, 0.5])) == 3 * product
    data = image_table(tmp_path / "train", flat([1] * 10).byte(), torch.zeros(10, dtype=torch.int64))
    settings = TrainSettings.model_validate(
        {"epochs": 7, "batch_size": 4, "channel": {"kind": "many_step", "steps": 5}}
    )
    # Each of five steps goes forward and back to the image, and the update forward and back to the weights.
    assert training_flops(network, data, settings) == 7 * 10 * (5 + 1) * 2 * product


def test_outliers_are_fitted_to_the_network_and_too_few_are_refused(tmp_path):
    path = tmp_path / "clothes.npz"
    np.savez(path, images=np.full((6, 8, 8), 77, np.uint8), labels=np.arange(6) % 2)
    np.testing.assert_array_equal(read_outliers(str(path), path, 4, (3, 4, 4), 0), np.full((4, 3, 4, 4), 77))
    with pytest.raises(InputError, match="has 6 images, and 7 are needed"):
        read_outliers(str(path), path, 7, (3, 4, 4), 0)
    with pytest.raises(InputError, match="does not exist"):
        read_outliers("nowhere", tmp_path / "nowhere", 4, (3, 4, 4), 0)


def test_outliers_need_no_class_folders_and_an_empty_folder_is_refused_early(tmp_path):
    with pytest.raises(InputError, match=r"defences\.outliers is .* which holds no images"):
        require_outliers("photos", tmp_path)
    for grey in (10, 20):
        Image.new("L", (8, 8), grey).save(tmp_path / f"{grey}.png")
    assert read_outliers("photos", tmp_path, 2, (1, 4, 4), 0).mean((1, 2, 3)).tolist() == [10, 20]
