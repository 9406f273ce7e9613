import pytest
import torch
from torch.nn.functional import conv2d

from bater.models.architectures import ARCHITECTURES
from bater.models.bayesian import gaussian_parameters


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 21, 19)])
def test_lenets_first_layer_and_its_gradients_are_those_of_a_plain_convolution(shape):
    layer = ARCHITECTURES["lenet"](shape, 3, 0.25).conv1.double().to(memory_format=torch.channels_last)
    images = torch.rand(2, *shape, dtype=torch.float64).requires_grad_()
    found, expected = layer(images), conv2d(images, layer.weight, layer.bias)
    torch.testing.assert_close(found, expected)
    slope = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, (images, layer.weight), slope) for out in (found, expected))
    )


@pytest.mark.parametrize("name", ["resnet", "wide_resnet"])
@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 21, 50), (1, 4, 4)])
def test_any_size_of_image_gets_its_logits(name, shape):
    assert ARCHITECTURES[name](shape, 7, 0.05)(torch.rand(2, *shape)).shape == (2, 7)


def test_the_wide_network_has_the_published_size_and_every_filter_is_bayesian():
    with torch.device("meta"):
        body = ARCHITECTURES["wide_resnet"]((3, 32, 32), 10, 1.0)
    assert sum(weight.numel() for weight in body.parameters()) == 36_479_194
    assert {name for name, weight in body.named_parameters() if weight.ndim > 1} <= set(
        gaussian_parameters(body)
    )
