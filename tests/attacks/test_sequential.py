"""The hand-written backward pass against autograd, and PGD that leaves finished images."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from bater.attacks.standard.pooled_convolution import pooled_convolution_gradient
from bater.attacks.standard.target import AttackTarget
from bater.networks.architectures import ARCHITECTURES
from bater.networks.ensemble import log_predictive
from tests.attacks.test_methods import DIRECTION, ZEROS, attack, linear
from tests.networks.small import SHAPE, wrap


@pytest.mark.parametrize("mode", ["bayesian", "twin", "unchanged"])
@pytest.mark.parametrize(
    ("name", "shape", "width"),
    [
        ("lenet", (1, 28, 28), 0.25),
        ("lenet", (3, 21, 19), 0.25),
        ("lenet", (1, 22, 27), 0.5),
        ("lenet", (1, 18, 23), 2),
        ("vgg16", (3, 35, 32), 0.25),
    ],
)
@pytest.mark.parametrize("weights", [[1, 2, 3, 4], [0, 2, 0, -1], [0, 0, 0, 0]])
def test_outputs_and_gradients_are_autograds(name, shape, width, mode, weights):
    body = ARCHITECTURES[name](shape, 3, width)
    for layer in body:
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.running_mean, layer.weight, layer.bias):
                nn.init.normal_(values)
            nn.init.uniform_(layer.running_var, 0.1, 0.5)
    network = wrap(body, mode=mode, shape=shape, name=name, mean=[0.4], std=[0.3]).double()
    target, images = (
        AttackTarget(network, 2, hinge_loss=True),
        torch.rand(4, *shape, dtype=torch.float64).requires_grad_(),
    )

    assert target.own_backward

    def plain(images):
        return log_predictive(torch.stack([target.predictor(images) for _ in range(target.draws)]))

    found = []
    for model in (target, plain):
        torch.manual_seed(1)
        outputs = model(images)
        found.append([outputs, *torch.autograd.grad(outputs[:, 0] @ outputs.new_tensor(weights), images)])
    assert found[1][1].any() == any(weights)
    assert_close(*found, rtol=1e-7, atol=1e-13)


@pytest.mark.parametrize(("channels", "side"), [(1, 5), (12, 5), (32, 3), (2, 7)])
@pytest.mark.parametrize("size", [(12, 12), (11, 14), (8, 9)])
def test_the_look_up_is_the_gradient_of_a_pooled_convolution(channels, side, size):
    inputs, weight = torch.randn(3, channels, *size).requires_grad_(), torch.randn(6, channels, side, side)
    outputs, places = nn.functional.max_pool2d(torch.conv2d(inputs, weight), 2, return_indices=True)
    gradients = torch.randn(outputs.shape).relu()
    gradients[2] = gradients[0, :, 0, 0] = 0  # squares with nothing to look up, first and last
    (expected,) = torch.autograd.grad(outputs, inputs, gradients)
    assert_close(
        pooled_convolution_gradient(gradients, places, weight, *size), expected, rtol=1e-4, atol=1e-4
    )


def lenet_with(**layers):
    body = ARCHITECTURES["lenet"]((1, 28, 28), 3, 0.25)
    for name, layer in layers.items():
        setattr(body, name, layer)
    body.dense = nn.Linear(body[:7](torch.rand(2, 1, 28, 28)).shape[1], 125)
    return wrap(body, mode="twin", shape=(1, 28, 28), name="lenet")


def hooked():
    layer = nn.ReLU()
    layer.register_forward_hook(lambda module, inputs, output: output.square())
    return layer


@pytest.mark.parametrize(
    ("layers", "handled"),
    [
        ({}, True),
        ({"conv1": nn.Conv2d(1, 5, 5, bias=False)}, True),
        ({"conv1": nn.Conv2d(1, 5, 5, padding=2)}, True),
        ({"conv1": nn.Conv2d(1, 5, 4)}, True),
        *(
            ({"conv1": nn.Conv2d(1, 5, 5, padding=2, padding_mode=mode)}, False)
            for mode in ("reflect", "replicate", "circular")
        ),
        ({"conv1": nn.Conv2d(1, 5, 5, padding="same")}, False),
        ({"conv1": nn.Conv2d(1, 5, 5, padding=(1, 2))}, False),
        ({"conv1": nn.Conv2d(1, 5, (3, 5))}, False),
        ({"conv1": nn.Conv2d(1, 5, 3, stride=2)}, False),
        ({"conv1": nn.Conv2d(1, 5, 3, dilation=2)}, False),
        ({"conv2": nn.Conv2d(5, 10, 5, groups=5)}, False),
        ({"pool1": nn.MaxPool2d(3, 2)}, False),
        ({"pool1": nn.MaxPool2d(2, padding=1)}, False),
        ({"pool2": nn.MaxPool2d(2, ceil_mode=True)}, False),
        ({"pool1": nn.AvgPool2d(2)}, False),
        ({"relu1": nn.BatchNorm2d(5, track_running_stats=False)}, False),
        ({"relu2": nn.GELU()}, False),
        ({"relu3": hooked()}, False),
    ],
    ids=str,
)
def test_a_layer_that_it_does_not_handle_goes_to_autograd(layers, handled):
    network, images = lenet_with(**layers), torch.rand(3, 1, 28, 28).requires_grad_()
    target = AttackTarget(network, 1)
    found = [target(images), network(images).log_softmax(1)]
    assert target.own_backward == handled
    assert_close(*(torch.autograd.grad(each[:, 0].sum(), images) for each in found), rtol=1e-3, atol=1e-6)


def test_vgg16_leaves_pgd_to_autograd_which_is_faster_there():
    network = wrap(ARCHITECTURES["vgg16"]((3, 32, 32), 3, 0.1), shape=(3, 32, 32), name="vgg16")
    assert not AttackTarget(network, 1).own_backward


def test_a_draw_keeps_the_layout_of_a_filter_over_one_channel():
    network = wrap(ARCHITECTURES["lenet"]((1, 28, 28), 3, 0.25), shape=(1, 28, 28), name="lenet")
    outputs = torch.conv2d(torch.rand(2, 1, 28, 28), network.draw()["conv1.weight"])
    assert outputs.is_contiguous(memory_format=torch.channels_last)


def test_pgd_leaves_an_image_where_it_was_finished_and_goes_on_with_the_others():
    network, sizes = linear(3.0, mode="twin"), []
    network.classifier.register_forward_hook(lambda _, given, __: sizes.append(len(given[0])))
    # The first eight start at the boundary, and the others too far from it for the budget.
    images = 0.5 + torch.tensor([3 / 32] * 8 + [-0.25] * 8).view(-1, 1, 1, 1) * DIRECTION
    options = {"steps": 30, "relative_step": 0.1, "stop_below": 0.1}
    attacked = attack("pgd", eps=0.2, round_to_8_bits=False, pgd=options)(network, images, ZEROS)
    assert (sizes[0], sizes[-1]) == (16, 8)
    assert_close(attacked[8:], (images[8:] + 0.2 * DIRECTION).expand(8, *SHAPE))
    # A step lowers the label's log odds by at most 32 x 0.02.
    own = network(attacked[:8]).softmax(1)[:, 0]
    assert ((own < 0.1) & (own.logit() > torch.tensor(0.1).logit() - 0.65)).all()
    assert attack("pgd", pgd=options)(linear(-99.0), images, ZEROS).isfinite().all()
