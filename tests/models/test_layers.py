from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.catalogue import build_body
from bater.models.layers import MAX_CANDIDATES, resolve_layers, tapped
from bater.models.model import Model
from bater.runtime.description import NetworkSpec
from tests.models.small import CLASSES, SHAPE, Residual, observe, wrap


def naive_residual(body, images):
    out = {"first": body.first(images)}
    out["norm"] = body.norm(out["first"])
    out["second"] = body.second(out["norm"].relu())
    out["dense"] = body.dense((out["second"] + out["norm"].relu()).relu().flatten(1))
    out["relu"] = out["dense"].relu()
    out["head"] = body.head(out["relu"])
    return out


def naive_resnet(body, images, last_relu):
    out = {"conv1": body.conv1(images)}
    out["bn1"] = body.bn1(out["conv1"])
    flow = body.maxpool(out["bn1"].relu())
    for name in (f"layer{stage}.{block}" for stage in "1234" for block in "01"):
        block = body.get_submodule(name)
        first = out[f"{name}.bn1"] = block.bn1(block.conv1(flow))
        second = out[f"{name}.bn2"] = block.bn2(block.conv2(first.relu()))
        skip = flow if block.downsample is None else block.downsample(flow)
        flow = out[name] = out[f"{name}.{last_relu}"] = (second + skip).relu()
    out["fc"] = body.fc(flow.mean((2, 3)))
    return out


def assert_taps_match(model, images, naive):
    images.requires_grad_()
    passes = [naive(member.body, images) for member in model.passes]
    expected = {layer: torch.stack([outputs[layer] for outputs in passes], 1) for layer in passes[0]}
    prediction, observed = observe(model, images, list(expected))
    assert list(observed) == list(expected)
    assert_close(observed, expected, rtol=1e-4, atol=1e-4)
    assert_close(prediction, model(images))
    gradients = [
        torch.autograd.grad(sum(output.sin().mean() for output in outputs.values()), images)[0]
        for outputs in (observed, expected)
    ]
    assert_close(*gradients, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("count", [1, 3])
def test_taps_survive_in_place_layers_and_keep_a_repeated_layers_last_call(count):
    assert_taps_match(Model.draw(wrap(Residual()), 3, 0), torch.rand(count, *SHAPE), naive_residual)


@pytest.mark.parametrize(
    ("name", "last_relu"), [("torchvision/resnet18", "relu"), ("timm/resnet18.a1_in1k", "act2")]
)
def test_taps_of_published_resnets(name, last_relu):
    shape = (3, 40, 40)
    body = build_body(NetworkSpec(name=name, classes=CLASSES, shape=shape))
    for module in body.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1)  # timm starts each block's last scale at zero
    model = Model.draw(wrap(body, -6.0, shape=shape, name=name), 2, 0)
    assert_taps_match(
        model, torch.rand(2, *shape), lambda body, images: naive_resnet(body, images, last_relu)
    )
    candidates = resolve_layers(model.passes[0], [])
    assert len(set(candidates)) == len(candidates) == MAX_CANDIDATES
    assert (candidates[0], candidates[-1]) == ("conv1", "fc")


def test_observe_passes_gradcheck():
    model = Model.draw(wrap(Residual(), mean=[0.5], std=[0.25]), 2, 0).double()

    def observed(images):
        prediction, outputs = observe(model, images, ["norm", "second", "relu"])
        return prediction, *outputs.values()

    images = torch.rand(2, *SHAPE, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(observed, images, fast_mode=True)


def test_layers_are_listed_as_they_finish_and_candidates_leave_out_relabelling():
    classifier = wrap(Residual()).classifier
    sizes = [("first", 64), ("norm", 64), ("second", 64), ("dense", 6), ("relu", 6), ("drop", 6), ("head", 3)]
    assert list(Model([classifier]).layer_sizes.items()) == sizes
    assert resolve_layers(classifier, []) == ["first", "norm", "second", "dense", "relu", "head"]
    assert resolve_layers(classifier, ["head", "drop", "head"]) == ["head", "drop"]


@pytest.mark.parametrize(
    ("layer", "message"), [("secnod", "Did you mean 'second'"), ("idle", "layers: first, norm")]
)
def test_a_layer_that_is_unknown_or_never_runs_is_named(layer, message):
    body = Residual()
    body.idle = nn.ReLU()
    with pytest.raises(InputError, match=rf"detector\.layers names '{layer}'.*{message}"):
        resolve_layers(wrap(body).classifier, ["first", layer])


def test_a_tap_ignores_other_threads_and_is_removed_after_a_failure():
    body, seen = Residual().eval(), []
    with tapped(body, ["head"], lambda _, output: seen.append(len(output))), ThreadPoolExecutor(1) as pool:
        pool.submit(body, torch.rand(5, *SHAPE)).result()
        body(torch.rand(2, *SHAPE))
    with pytest.raises(RuntimeError), tapped(body, ["head"], lambda *_: seen.append("left behind")):
        body(torch.rand(2, 7, 4, 4))
    body(torch.rand(3, *SHAPE))
    assert seen == [2]
