import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from torch.testing import assert_close
from torchvision.models import get_model, squeezenet1_1
from torchvision.transforms.functional import normalize

from bater.core.errors import InputError
from bater.models.catalogue import usual_normalisation
from bater.settings import ModelSettings
from bater.training.start import build_classifier, initial_network
from tests.models.small import CLASSES, SHAPE, Residual, assert_same, snapshot


def start(body, weights=None, shape=SHAPE, **options):
    settings = ModelSettings(weights=str(weights or ""), **options)
    return initial_network(build_classifier(settings, CLASSES, shape, body), settings, weights)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weights.safetensors"


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_trained_weights_become_the_means_with_noise_in_proportion(prefix, file):
    trained = snapshot(Residual())
    save_file({prefix + name: value for name, value in trained.items()}, file)
    network = start(Residual(), file, relative_std=0.1)
    assert_same(snapshot(network.classifier.body), trained)
    for name, log_std in zip(network.names, network.log_stds, strict=True):
        for weights, deviations in zip(trained[name], log_std.exp(), strict=True):
            assert_close(deviations, (0.1 * weights.square().mean().sqrt()).expand_as(deviations))


def test_batch_norm_behind_a_dead_filter_does_not_magnify_the_noise():
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(SHAPE[0], 4, SHAPE[1:]), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(4, 3))
    body[0].weight.data[0] = body[0].bias.data[0] = body[1].running_var[0] = 0
    network, images = start(body, relative_std=0.02).eval(), torch.rand(64, *SHAPE)
    plain = network.classifier(images)
    assert (network(images) - plain).norm() < 0.1 * plain.norm()


def test_tied_weights_load_from_their_one_saved_name(file):
    def tied():
        body = nn.Sequential(nn.Flatten(), nn.Linear(32, 32), nn.Linear(32, 32), nn.Linear(32, 3))
        body[2].weight = body[1].weight
        return body

    save_model(trained := tied(), file)
    assert_same(snapshot(start(tied(), file).classifier.body), snapshot(trained))


def test_a_head_for_other_classes_starts_afresh_unless_the_network_is_to_stay_unchanged(file):
    trained, fresh = Residual(classes=7), Residual()
    save_model(trained, file)
    expected = snapshot(trained) | {f"head.{name}": value for name, value in snapshot(fresh.head).items()}
    assert_same(snapshot(start(fresh, file).classifier.body), expected)
    with pytest.raises(InputError, match="have 7 outputs, and the data has 3 classes"):
        start(Residual(), file, mode="unchanged")


def test_weights_of_another_network_are_named(file):
    save_model(nn.Sequential(nn.Linear(2, 2)), file)
    with pytest.raises(InputError, match=r"missing: first\.weight.*not in the network: 0\."):
        start(Residual(), file)


def test_a_pickle_is_read_only_under_its_own_suffix(tmp_path):
    for name in ("w.PTH", "w.safetensors"):
        torch.save((body := Residual()).state_dict(), tmp_path / name)
    assert (
        start(Residual(), tmp_path / "w.PTH").classifier.body.state_dict().keys() == body.state_dict().keys()
    )
    with pytest.raises(InputError, match="not a readable safetensors"):
        start(Residual(), tmp_path / "w.safetensors")


def test_a_new_network_starts_at_the_initial_deviation_and_a_deterministic_one_has_none():
    options = {"shape": (1, 16, 16), "width": 0.1, "initial_log_std": -4.0}
    assert torch.cat([s.flatten() for s in start(None, **options).log_stds]).unique().tolist() == [-4.0]
    assert start(None, mode="twin", **options).names == []


def test_a_published_network_gets_its_weights_and_normalisation_and_takes_grey_images(monkeypatch):
    published = squeezenet1_1(num_classes=3).eval()
    monkeypatch.setattr("bater.training.start.published_weights", lambda *_: snapshot(published))
    network, grey = start(None, shape=(1, 32, 32), name="torchvision/squeezenet1_1"), torch.rand(2, 1, 32, 32)
    channels = [(grey - 0.485) / 0.229, (grey - 0.456) / 0.224, (grey - 0.406) / 0.225]
    assert_close(network.classifier(grey), published(torch.cat(channels, 1)))


@pytest.mark.parametrize("name", ["googlenet", "inception_v3"])
def test_inception_networks_get_the_input_that_torchvision_would_give_them(name):
    with torch.device("meta"):
        body = get_model(name, transform_input=True, init_weights=False)
    images = torch.rand(2, 3, 4, 4)
    ours, usual = (
        normalize(images, *usual_normalisation(f"torchvision/{model}", body)) for model in (name, "resnet18")
    )
    assert_close(ours, body._transform_input(usual))


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (Residual, {"shape": (1, 4, 4)}, "fails on images of 1 x 4 x 4"),
        (lambda: Residual(classes=5), {}, "5 outputs, and the data has 3 classes"),
        (lambda: nn.Sequential(Residual(), nn.Softmax(1)), {}, "returns probabilities"),
        (lambda: nn.Conv2d(2, 3, 1), {}, "one tensor of logits"),
        (nn.Flatten, {"shape": (3, 1, 1)}, "no linear or convolution layer"),
        (lambda: None, {"shape": (1, 16, 16), "mode": "unchanged"}, r"model\.weights must name"),
        (lambda: None, {"name": "lnet"}, "Did you mean 'lenet'"),
    ],
)
def test_an_unusable_network_is_explained(body, options, message):
    with pytest.raises(InputError, match=message):
        start(body(), **options)
