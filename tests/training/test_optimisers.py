import numpy as np
import pytest
import torch
from scipy.linalg import polar
from torch import nn

from bater.settings import TrainSettings
from bater.training.elbo import train
from bater.training.optimisers import Muon, build_optimiser, orthogonalise
from tests.models.small import SHAPE, Residual, image_table, wrap


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_a_matrix_comes_out_near_its_polar_factor(shape):
    matrix = torch.randn(shape)
    found, factor = orthogonalise(1e-4 * matrix).numpy(), polar(matrix.numpy())[0]
    assert np.linalg.norm(found - factor, 2) < 0.35


def test_a_zero_gradient_moves_nothing():
    assert not orthogonalise(torch.zeros(3, 4)).any()


def test_the_steps_are_those_of_pytorchs_muon_and_adam():
    start, gradients = torch.randn(6, 20), torch.randn(4, 6, 20)
    ours, ours_plain, theirs, theirs_plain = (nn.Parameter(start.clone()) for _ in range(4))
    optimisers = [
        Muon([{"params": [ours], "orthogonal": True}, {"params": [ours_plain]}], 0.1),
        torch.optim.Muon([theirs], 0.1, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([theirs_plain], 0.1),
    ]
    for gradient in gradients:
        for weight in (ours, ours_plain, theirs, theirs_plain):
            weight.grad = gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # theirs rounds to bfloat16
    torch.testing.assert_close(ours_plain, theirs_plain)


def test_the_head_the_biases_and_the_deviations_are_left_to_adam():
    network = wrap(Residual()).requires_grad_(True)
    groups = build_optimiser(
        network, nn.Identity(), TrainSettings(optimiser="muon", deviations="gradient")
    ).param_groups
    names = {id(weight): name for name, weight in network.classifier.body.named_parameters()}
    assert [names[id(weight)] for weight in groups[0]["params"]] == [
        "first.weight",
        "second.weight",
        "dense.weight",
    ]
    assert sum(len(group["params"]) for group in groups) == len(list(network.parameters()))


@pytest.mark.parametrize("mode", ["bayesian", "twin", "unchanged"])
@pytest.mark.parametrize("epochs", [0, 1, 21])
def test_muon_trains_in_any_mode_for_any_length(mode, epochs, tmp_path):
    data = image_table(
        tmp_path / "train", torch.randint(256, (6, *SHAPE), dtype=torch.uint8), torch.arange(6) % 3
    )
    curve = train(
        wrap(Residual(), mode=mode),
        data,
        TrainSettings(optimiser="muon", deviations="gradient", epochs=epochs),
        0,
    )
    assert len(curve) == epochs
    assert np.isfinite(curve.to_numpy(float)).all()
