import json

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.bayesian import gaussian_parameters, load_network
from bater.models.catalogue import build_body
from bater.models.tensors import read_tensors, write_tensors
from bater.runtime.description import NetworkSpec
from tests.models.small import CLASSES, CPU, SHAPE, Residual, assert_same, snapshot, wrap


def named(name, shape=(3, 32, 32), mode="bayesian"):
    body = build_body(NetworkSpec(name=name, width=0.1, classes=CLASSES, shape=shape))
    return vary_deviations(wrap(body, mode=mode, shape=shape, name=name, width=0.1, mean=[0.4], std=[0.3]))


def vary_deviations(network):
    for log_std in network.log_stds:
        log_std.uniform_(-5, -2)
    return network


def test_only_linear_and_convolution_layers_are_gaussian():
    assert {name.split(".")[0] for name in wrap(Residual()).names} == {"first", "second", "dense", "head"}


@pytest.mark.parametrize("centred", [False, True])
def test_kl_agrees_with_torch_distributions(centred):
    network = vary_deviations(wrap(Residual()))
    means = dict(zip(network.names, network.means(), strict=True))
    prior = {name: torch.randn_like(mean) / 10 for name, mean in means.items()} if centred else {}
    expected = sum(
        kl_divergence(Normal(mean, log_std.exp()), Normal(prior.get(name, 0.0), 0.07)).sum()
        for (name, mean), log_std in zip(means.items(), network.log_stds, strict=True)
    )
    assert_close(network.kl(prior, 0.07), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_draws_are_independent_with_each_weights_mean_and_deviation(own_generator, layout):
    network = vary_deviations(wrap(nn.Sequential(nn.Conv2d(2, 3, 2, bias=False)).to(memory_format=layout)))
    generator = torch.Generator().manual_seed(1) if own_generator else None
    draws = torch.stack([network.draw(generator)["0.weight"] for _ in range(4000)])
    standard = ((draws - network.means()[0]) / network.log_stds[0].exp()).flatten(1)
    assert_close(standard.mean(0), torch.zeros(24), rtol=0, atol=0.07)
    assert_close(standard.T.cov(), torch.eye(24), rtol=0, atol=0.09)


def test_forward_is_the_network_under_one_fresh_draw():
    network, images = wrap(Residual()), torch.rand(3, *SHAPE)
    torch.manual_seed(1)
    first, second = network(images), network(images)
    plain = Residual().eval()
    torch.manual_seed(1)
    plain.load_state_dict(snapshot(network.classifier.body) | network.draw())
    assert_close(first, plain(images))
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("shared", ["layer", "weight"])
def test_shared_weights_get_one_draw_and_keep_their_mean(shared):
    first = nn.Linear(32, 32, bias=False)
    second = first if shared == "layer" else nn.Linear(32, 32, bias=False)
    second.weight = mean = first.weight
    network, images = wrap(nn.Sequential(nn.Flatten(), first, second)), torch.rand(3, *SHAPE)
    torch.manual_seed(1)
    (weight,) = network.draw().values()
    torch.manual_seed(1)
    assert_close(network(images), images.flatten(1) @ weight.T @ weight.T)
    assert first.weight is mean
    assert second.weight is mean


def test_the_deterministic_baseline_has_no_noise_and_its_kl_is_weight_decay():
    body, images = Residual(), torch.rand(3, *SHAPE)
    baseline = wrap(body, mode="twin")
    assert_same(baseline(images), body(images))
    squares = sum(weight.square().sum() for weight in gaussian_parameters(body).values())
    assert_close(baseline.kl({}, 0.5), squares * 2)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("lenet", "bayesian"),
        ("lenet", "twin"),
        ("vgg16", "bayesian"),
        ("torchvision/mnasnet0_5", "bayesian"),  # refuses a state dict that has lost its version
    ],
)
def test_a_saved_network_comes_back_the_same_and_frozen(name, mode, tmp_path):
    network, images = named(name, mode=mode), torch.rand(2, 3, 32, 32)
    network.save(tmp_path / "network")
    loaded = load_network(tmp_path / "network", CPU)
    assert loaded.spec == network.spec
    assert_same(snapshot(loaded), snapshot(network))
    assert_same(loaded.fixed({})(images), network.classifier(images))
    assert not any(module.training for module in loaded.modules())
    assert not any(parameter.requires_grad for parameter in loaded.parameters())


def test_a_custom_network_must_be_passed_in_and_is_left_as_it_was(tmp_path):
    network, given = wrap(Residual()), Residual()
    network.save(tmp_path / "network")
    with pytest.raises(InputError, match="never imports code"):
        load_network(tmp_path / "network", CPU)
    with pytest.raises(InputError, match=r"another shape: head\.weight"):
        load_network(tmp_path / "network", CPU, Residual(classes=5))
    before = snapshot(given)
    assert_same(snapshot(load_network(tmp_path / "network", CPU, given)), snapshot(network))
    assert_same(snapshot(given), before)
    assert given.training
    assert given.head.weight.requires_grad


@pytest.fixture
def saved(tmp_path):
    named("lenet").save(tmp_path / "network")
    return tmp_path / "network"


def edit_spec(folder, **changes):
    path = folder / "network.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "name",
    [
        "planted.py:build",
        "planted:build",
        "planted",
        "timm/local-dir:.",
        "timm/resnet18.planted",
        "torchvision/planted",
        "torchvision/get_model",
    ],
)
def test_a_stored_name_cannot_cause_an_import(name, saved, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    edit_spec(saved, name=name)
    with pytest.raises(InputError, match=r"model\.name is"):
        load_network(saved, CPU)
    assert not (tmp_path / "imported").exists()


def edit_deviations(folder, edit):
    path = folder / "log_stds.safetensors"
    write_tensors(path, edit(read_tensors(path)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "network.json").unlink(), r"network\.json"),
        (lambda folder: (folder / "means.safetensors").unlink(), r"means\.safetensors"),
        (lambda folder: edit_spec(folder, shape=[3]), r"network\.json.*shape"),
        (lambda folder: edit_spec(folder, format_version=2), "newer format"),
        (lambda folder: edit_spec(folder, width=0.2), "another shape"),
        (lambda folder: edit_deviations(folder, lambda _: {}), "deviations"),
        (
            lambda folder: edit_deviations(folder, lambda old: old | {"dense.bias": torch.ones(1)}),
            "deviations",
        ),
    ],
)
def test_a_damaged_network_is_refused(damage, message, saved):
    damage(saved)
    with pytest.raises(InputError, match=message):
        load_network(saved, CPU)


@pytest.mark.parametrize(
    ("name", "shape", "weights"),
    [("lenet", (1, 28, 28), 431_080), ("vgg16", (3, 32, 32), 14_710_464 + 5_130)],
)
def test_the_papers_networks_have_their_known_size(name, shape, weights):
    with torch.device("meta"):
        body = build_body(NetworkSpec(name=name, classes=list("0123456789"), shape=shape))
    assert sum(weight.numel() for weight in gaussian_parameters(body).values()) == weights


@pytest.mark.parametrize(("name", "side"), [("lenet", 16), ("vgg16", 32)])
def test_the_smallest_images_work_and_smaller_ones_are_refused(name, side):
    assert named(name, (1, side, 2 * side + 3))(torch.rand(2, 1, side, 2 * side + 3)).shape == (2, 3)
    with pytest.raises(InputError, match=rf"data\.size.*at least {side}"):
        named(name, (1, side - 1, 64))
