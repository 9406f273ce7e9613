import pytest
import torch
from torch.nn.functional import conv2d

from bater.networks import winograd
from bater.networks.architectures import ARCHITECTURES
from bater.networks.bayesian import gaussian_parameters


@pytest.mark.parametrize("side", [4, 8, 12])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_winograds_convolution_and_its_gradients_are_pytorchs(side, layout):
    maps, weight = (
        torch.randn(shape, dtype=torch.float64).contiguous(memory_format=layout).requires_grad_()
        for shape in ((3, 5, side, side), (7, 5, 3, 3))
    )
    found, expected = winograd.winograd(maps, weight), conv2d(maps, weight, padding=1)
    torch.testing.assert_close(found, expected)
    slope = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, (maps, weight), slope) for out in (found, expected))
    )


def test_only_a_gradient_takes_the_fast_way(monkeypatch):
    calls, real = [], winograd.winograd
    monkeypatch.setattr(winograd, "winograd", lambda *given: calls.append(1) or real(*given))
    layer, maps = winograd.WinogradConv2d(96, 4).requires_grad_(False), torch.randn(8, 96, 8, 8)
    exact = layer(maps)
    assert not calls
    torch.testing.assert_close(layer(maps.requires_grad_()), exact, rtol=0, atol=1e-4)
    assert calls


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
