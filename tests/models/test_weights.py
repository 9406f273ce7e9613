"""Weights as their libraries save and publish them, against those libraries' own loaders."""

import re

import pytest
import timm
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from torch.testing import assert_close
from torchvision import models
from torchvision.transforms.functional import normalize

from bater.core.errors import InputError
from bater.models.catalogue import build_body, usual_normalisation
from bater.models.classifier import load_classifier
from bater.models.loaders import load_served
from bater.models.probe import probe_network
from bater.runtime.description import NetworkSpec
from bater.settings import ModelSettings, ServedSettings
from bater.training.start import starting_network
from tests.models.small import CLASSES, assert_same, snapshot
from tests.models.test_loaders import publish
from tests.models.users import Small

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
USES = ["bayesian", "unchanged", "served"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weights.safetensors"


def loaded(use, name="own.py:build", weights=None, side=16, factory=None, classes=CLASSES, **options):
    mode = "bayesian" if use == "bayesian" else "unchanged"
    model = ModelSettings(name=name, mode=mode, weights=str(weights or ""), **options)
    if use == "served":
        served = ServedSettings(resize=side, crop=side, interpolation="bilinear")
        return load_served(model, served, weights, None, factory).classifier
    return starting_network(model, classes, (3, side, side), weights, factory).classifier.eval()


def assert_computes(classifier, network, mean, std):
    """The classifier gives the network's logits, and so does one that is built again from its spec."""
    images, spec = torch.rand(2, *classifier.spec.shape), classifier.spec
    stored = NetworkSpec.model_validate_json(spec.model_dump_json())
    again = load_classifier(stored, classifier.body.state_dict(), "test").eval()
    with torch.no_grad():
        expected = network.eval()(normalize(images, mean, std))
        for each in (classifier, again):
            assert (each(images) - expected).abs().max() < 1e-4 * expected.abs().max()


def prefixed(prefix, network):
    return {prefix + name: value for name, value in snapshot(network).items()}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("prefix", ["model.", "net.", "model._orig_mod.", "module.backbone."])
def test_a_wrappers_prefix_is_dropped_and_a_tensor_beside_it_is_refused_unless_the_loss_owns_it(
    prefix, use, file
):
    trained = Small(3)
    save_file(prefixed(prefix, trained) | {"criterion.weight": torch.ones(3)}, file)
    assert_same(snapshot(loaded(use, weights=file, factory=Small).body), snapshot(trained))
    save_file(prefixed(prefix, trained) | {"temperature": torch.ones(1)}, file)
    with pytest.raises(InputError, match="holds temperature beside the network"):
        loaded(use, weights=file, factory=Small)


def test_a_wrapped_network_takes_the_weights_of_the_one_inside(file):
    save_model(trained := Small(3), file)
    classifier = loaded("unchanged", weights=file, factory=lambda count: nn.Sequential(Small(count)))
    assert_same(snapshot(classifier.body[0]), snapshot(trained))


def test_two_networks_in_one_file_are_refused(file):
    save_file(prefixed("model.", Small(3)) | prefixed("ema.", Small(3)), file)
    with pytest.raises(InputError, match=r"under 'ema\.', 'model\.'"):
        loaded("unchanged", weights=file, factory=Small)


def tied(count=3):
    network = Small(count, nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6)))
    network.middle[1].weight = network.middle[0].weight
    return network


@pytest.mark.parametrize(
    "checkpoint",
    [
        lambda network: network.state_dict(),
        lambda network: network.to(memory_format=torch.channels_last).state_dict(),
        lambda network: network.half().state_dict(),
        lambda network: {"epoch": 3, "state_dict": network.state_dict(prefix="model.")},
    ],
)
def test_a_checkpoint_with_tied_weights_loads(checkpoint, file):
    torch.save(checkpoint(trained := tied()), file := file.with_suffix(".pt"))
    assert_same(snapshot(loaded("unchanged", weights=file, factory=tied).body), snapshot(trained.float()))


@pytest.fixture(scope="module")
def googlenet():
    network = models.googlenet(num_classes=3, transform_input=True, init_weights=False)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)  # so that the input still shows in the logits
    return network


@pytest.mark.slow
@pytest.mark.parametrize(("use", "heads"), [("unchanged", True), *((use, False) for use in USES)])
def test_googlenet_loads_with_or_without_its_auxiliary_heads(use, heads, googlenet, file):
    save_file({k: v for k, v in googlenet.state_dict().items() if heads or not k.startswith("aux")}, file)
    assert_computes(loaded(use, "torchvision/googlenet", file, 32), googlenet, *IMAGENET)


@pytest.mark.parametrize("use", ["unchanged", "served"])
@pytest.mark.parametrize("name", ["googlenet", "inception_v3", "inception_v3.IMAGENET1K_V1"])
def test_a_normalisation_that_transform_input_leaves_open_is_refused(name, use, file):
    with pytest.raises(InputError, match=r"transform_input=True.*empty model\.mean"):
        loaded(use, f"torchvision/{name}", file, mean=IMAGENET[0], std=IMAGENET[1])


def test_a_googlenet_that_was_saved_with_its_auxiliary_heads_is_built_with_them(googlenet):
    with torch.device("meta"):
        body = build_body(NetworkSpec(name="torchvision/googlenet", classes=CLASSES, shape=(3, 32, 32)))
    assert body.state_dict().keys() == googlenet.state_dict().keys()


@pytest.mark.slow
def test_inception_can_train_on_images_too_small_for_its_auxiliary_head():
    classifier = loaded("bayesian", "torchvision/inception_v3", side=96, pretrained=False)
    assert classifier.train()(torch.rand(2, 3, 96, 96)).shape == (2, 3)


def older_names(network):
    state = network.state_dict()
    return {re.sub(r"(layer\d+\.(norm|conv))(\d)", r"\1.\3", k): v for k, v in state.items() if v.ndim}


@pytest.mark.slow
@pytest.mark.parametrize("use", ["bayesian", "served"])
def test_a_published_densenet_has_older_names(use, monkeypatch):
    publish(monkeypatch, older_names(models.densenet121()))
    classifier = loaded(use, "torchvision/densenet121", side=32, classes=list(map(str, range(1000))))
    assert_computes(classifier, models.densenet121(weights="DEFAULT"), *IMAGENET)


@pytest.mark.parametrize("use", USES)
def test_a_densenet_file_may_have_older_names(use, file):
    def build(count):
        return models.DenseNet(4, (2,), 4, num_classes=count)

    save_file(older_names(trained := build(3)), file)
    assert_same(snapshot(loaded(use, weights=file, factory=build).body), snapshot(trained))


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("efficientnet_v2_l", models.EfficientNet_V2_L_Weights.DEFAULT),
        ("efficientnet_v2_s", models.EfficientNet_V2_S_Weights.DEFAULT),
        ("vit_b_16.IMAGENET1K_SWAG_E2E_V1", models.ViT_B_16_Weights.IMAGENET1K_SWAG_E2E_V1),
        ("vgg16.IMAGENET1K_FEATURES", models.VGG16_Weights.IMAGENET1K_FEATURES),
    ],
)
def test_torchvisions_weights_declare_the_normalisation(name, weights):
    declared = weights.transforms()
    expected = declared(torch.full((3, 8, 8), 0.25))[:, :1, :1]
    mean, std = usual_normalisation(f"torchvision/{name}", nn.Identity())
    assert_close(normalize(torch.full((3, 1, 1), 0.25), mean, std), expected)


def publish_on_the_hub(monkeypatch, network):
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", lambda *_, **__: snapshot(network))


@pytest.mark.slow
def test_dinov2_gets_a_new_head_and_another_image_size(monkeypatch):
    name = "vit_small_patch14_dinov2.lvd142m"
    publish_on_the_hub(monkeypatch, timm.create_model(name))
    weights = snapshot(loaded("bayesian", f"timm/{name}", side=28).body)
    assert [len(weights.pop(key)) for key in ("head.weight", "head.bias")] == [3, 3]
    assert_same(weights, snapshot(timm.create_model(name, pretrained=True, img_size=28)))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext"])
def test_a_file_without_a_head_is_for_training_only(name, file):
    save_model(headless := timm.create_model(name, num_classes=0), file)
    weights = snapshot(loaded("bayesian", f"timm/{name}", file, 160).body)
    assert_same({key: weights[key] for key in headless.state_dict()}, snapshot(headless))
    with pytest.raises(InputError, match=r"missing: (head|fc)"):
        loaded("unchanged", f"timm/{name}", file, 160)


def test_of_a_custom_network_only_the_head_may_be_missing(file):
    trained = snapshot(Small(3))
    save_file({name: value for name, value in trained.items() if name.startswith("stem")}, file)
    assert_close(loaded("bayesian", weights=file, factory=Small).body.stem[0].bias, trained["stem.0.bias"])
    save_file({name: value for name, value in trained.items() if name.startswith("head")}, file)
    with pytest.raises(InputError, match="missing: stem"):
        loaded("bayesian", weights=file, factory=Small)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("trained_at", [32, 160])
def test_a_fixed_size_timm_network_is_built_for_the_images(use, trained_at, file, monkeypatch, capsys):
    save_model(trained := timm.create_model("test_vit", num_classes=3, img_size=trained_at), file)
    classifier = loaded(use, "timm/test_vit", file, 32)
    assert ("interpolated" in capsys.readouterr().err) == (trained_at != 32)
    publish_on_the_hub(monkeypatch, trained)
    overlay = {"num_classes": 3}
    expected = timm.create_model("test_vit", pretrained=True, img_size=32, pretrained_cfg_overlay=overlay)
    assert_computes(classifier, expected, *(expected.pretrained_cfg[key] for key in ("mean", "std")))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "trained_at"), [("levit_128s", 64), ("swin_tiny_patch4_window7_224", 224)])
def test_a_file_for_other_classes_keeps_its_other_weights_at_any_size(name, trained_at, file, monkeypatch):
    save_model(trained := timm.create_model(name, num_classes=7, img_size=trained_at), file)
    publish_on_the_hub(monkeypatch, trained)
    expected = timm.create_model(
        name, pretrained=True, img_size=64, pretrained_cfg_overlay={"num_classes": 7}
    )
    assert_same(snapshot(loaded("served", f"timm/{name}", file, 64).body), snapshot(expected))


def test_a_torchvision_vit_takes_weights_for_another_size(file):
    def build(side):
        return models.VisionTransformer(side, 8, 1, 2, 8, 8, num_classes=3)

    save_model(trained := build(32), file)
    body = loaded("bayesian", weights=file, factory=lambda _: build(16)).body
    expected = models.vision_transformer.interpolate_embeddings(16, 8, snapshot(trained))
    assert_same(snapshot(body), dict(expected))


@pytest.mark.parametrize("use", ["bayesian", "served"])
def test_a_published_torchvision_vit_has_older_names(use, monkeypatch):
    """The network is vit_b_16's class, cut down to one thin layer."""
    small = {"patch_size": 8, "num_layers": 1, "num_heads": 2, "hidden_dim": 8, "mlp_dim": 8}
    build = models.vision_transformer._vision_transformer
    monkeypatch.setattr(
        models.vision_transformer, "_vision_transformer", lambda **given: build(**given | small)
    )
    nn.init.normal_((trained := models.vit_b_16()).heads.head.weight)
    state = trained.state_dict().items()
    publish(
        monkeypatch,
        {k.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): v for k, v in state},
    )
    classifier = loaded(use, "torchvision/vit_b_16", side=224, classes=list(map(str, range(1000))))
    assert_computes(classifier, models.vit_b_16(weights="DEFAULT"), *IMAGENET)


def test_a_size_that_the_library_cannot_build_is_refused():
    with pytest.raises(InputError, match=r"images of 20 x 20.*patch size"):
        loaded("bayesian", "torchvision/vit_b_16", side=20, pretrained=False)


@pytest.mark.parametrize("use", ["unchanged", "served"])
def test_a_timm_file_with_one_logit_gives_two_classes(use, file):
    save_model(trained := timm.create_model("test_resnet", num_classes=1).eval(), file)
    classifier = loaded(use, "timm/test_resnet", file, 32, classes=["no", "yes"])
    probe_network(classifier, [])
    images = torch.rand(2, 3, 32, 32)
    expected = trained((images - classifier.mean) / classifier.std).sigmoid()[:, 0]
    assert_close(classifier(images).softmax(1)[:, 1], expected)
