"""Served models against their own libraries' pipelines, with tiny random networks."""

import json
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms

from bater.core.errors import InputError
from bater.models.catalogue import build_body
from bater.models.classifier import load_classifier
from bater.models.factory import call_factory
from bater.models.layers import resolve_layers
from bater.models.loaders import load_served
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import prepare_image
from bater.settings import ModelSettings, ServedSettings

SIZES = [(90, 131), (301, 207), (50, 50), (64, 77)]
PHOTOS = [Image.fromarray(np.random.default_rng(1).integers(0, 256, (*s, 3), dtype=np.uint8)) for s in SIZES]
STEPS = {"resize": [24, 24], "interpolation": "bilinear"}


def load(name="own.py:build", weights=None, names=None, factory=None, model=None, **served):
    settings = ModelSettings(name=name, **model or {})
    return load_served(settings, ServedSettings(**served), weights, names, factory)


def saved(network, folder):
    save_file({k: v.contiguous() for k, v in network.state_dict().items()}, folder / "weights.safetensors")
    return folder / "weights.safetensors"


def own(classes=None):
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, 2), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, classes or 3)
    )


def tiny_timm(**declared):
    return timm.create_model("test_resnet", pretrained_cfg_overlay=declared).eval()


def assert_serves_like(served, transform, network):
    """The inputs and logits are the library's, also once the network is rebuilt from what is stored."""
    classifier, spec = served.classifier, served.classifier.spec
    images = torch.tensor(np.stack([prepare_image(p, spec.shape, spec.preprocessing) for p in PHOTOS])) / 255
    inputs = torch.stack([transform(photo) for photo in PHOTOS])
    torch.testing.assert_close((images - classifier.mean) / classifier.std, inputs, atol=1e-5, rtol=0)
    stored = NetworkSpec(**json.loads(json.dumps(spec.model_dump())))
    again = load_classifier(stored, classifier.body.state_dict(), "test", classifier.body).eval()
    with torch.no_grad():
        expected = network(inputs)
        for each in (classifier, again):
            assert (each(images) - expected).abs().max() < 1e-3 * expected.abs().max()


def test_timm_with_a_file_of_its_published_size(tmp_path):
    network = tiny_timm()
    served = load("timm/test_resnet.r160_in1k", saved(network, tmp_path))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    assert_serves_like(served, transform, network)
    spec = served.classifier.spec
    assert (spec.classes[0], served.aliases[0]) == (
        "0",
        ["tench, Tinca tinca", "n01440764", "tench", "Tinca tinca"],
    )
    assert (spec.mode, spec.preprocessing.upright, served.named) == ("unchanged", False, False)
    assert not any(layer.training for layer in served.classifier.modules())
    assert not any(parameter.requires_grad for parameter in served.classifier.parameters())


def test_a_fine_tuned_half_precision_file_sets_the_number_of_classes(tmp_path):
    network = timm.create_model("test_resnet", num_classes=4).half()
    served = load("timm/test_resnet", saved(nn.ModuleDict({"module": network}), tmp_path))
    assert (served.classifier.spec.classes, served.named, served.aliases) == (list("0123"), False, [[]] * 4)
    torch.testing.assert_close(served.classifier.body.fc.weight, network.fc.weight.float(), atol=0, rtol=0)


@pytest.mark.parametrize("mode", ["center", "squash"])
def test_a_timm_model_from_a_factory_declares_its_preprocessing(mode):
    network = tiny_timm(input_size=(3, 48, 48), crop_pct=0.87, crop_mode=mode, interpolation="lanczos")
    served = load(factory=lambda _: network)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    assert_serves_like(served, transform, network)
    assert served.classifier.spec.name == "custom"


def test_padding_is_refused_unless_the_settings_replace_it():
    network = tiny_timm(crop_mode="border")
    with pytest.raises(InputError, match=r"served\.resize, served\.crop and served\.interpolation"):
        load(factory=lambda _: network, resize=64)
    served = load(factory=lambda _: network, resize=64, crop=60, interpolation="box")
    assert served.classifier.spec.shape == (3, 60, 60)


def test_settings_override_what_is_declared():
    network, normalisation = tiny_timm(interpolation="bicubic"), {"mean": [0.1], "std": [0.7]}
    served = load(
        factory=lambda _: network, model=normalisation, resize=[50, 70], crop=[45, 63], upright=True
    )
    steps = [
        transforms.Resize((50, 70), Image.BICUBIC),
        transforms.CenterCrop((45, 63)),
        transforms.ToTensor(),
    ]
    assert_serves_like(served, transforms.Compose([*steps, transforms.Normalize(0.1, 0.7)]), network)
    assert served.classifier.spec.preprocessing.upright
    with pytest.raises(InputError, match=r"served\.resize and served\.crop"):
        load(factory=lambda _: network, resize=32)


def publish(monkeypatch, state):
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: dict(state))


def test_torchvision_takes_the_named_weights(monkeypatch):
    network = torchvision.models.squeezenet1_1().eval()
    publish(monkeypatch, network.state_dict())
    served = load("torchvision/squeezenet1_1.IMAGENET1K_V1")
    assert_serves_like(served, torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms(), network)
    assert served.classifier.spec.classes[134] == "crane bird"
    assert {"n02012849", "crane"} <= set(served.aliases[134])


def test_googlenet_gives_the_logits_of_torchvisions_own_loader(monkeypatch):
    trained = torchvision.models.googlenet(init_weights=False)
    for layer in trained.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)  # so that the input still shows in the logits
    publish(monkeypatch, trained.state_dict())
    weights = torchvision.models.GoogLeNet_Weights.DEFAULT
    classifier = load("torchvision/googlenet").classifier
    image = torch.tensor(prepare_image(PHOTOS[0], (3, 224, 224), classifier.spec.preprocessing)) / 255
    expected = torchvision.models.googlenet(weights=weights).eval()(weights.transforms()(PHOTOS[0])[None])
    assert (classifier(image[None]) - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("torchvision/resnet50.V2", "IMAGENET1K_V2"),
        ("timm/resnet18.nothing", "does not have"),
        ("timm/vit_small_patch16_224.dino", "no classes"),
        ("lenet", "A served model is"),
        ("hf", "hf/ORG/NAME"),
        ("hf/../x", "hf/ORG/NAME"),
    ],
)
def test_wrong_names_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        load(name)


@pytest.mark.parametrize("given", [{"resize": 48, "crop": 40}, {"resize": [40, 40]}])
def test_a_plain_factory_with_an_empty_mean_gets_pixels_from_0_to_1(given):
    network = own()
    served = load(factory=lambda _: network, interpolation="bilinear", **given)
    steps = [transforms.Resize(given["resize"]), transforms.CenterCrop(40), transforms.ToTensor()]
    assert_serves_like(served, transforms.Compose(steps), network)


def test_a_factory_gets_the_number_of_classes_of_the_weights(tmp_path):
    network = own(7)
    served = load(weights=saved(network, tmp_path), factory=own, **STEPS)
    assert torch.equal(served.classifier.body[3].weight, network[3].weight)


def test_a_factory_that_requires_the_number_of_classes(tmp_path):
    file = tmp_path / "own.py"
    file.write_text(
        "from torch import nn\n"
        "def strict(num_classes): return nn.Linear(1, num_classes)\n"
        "def lax(num_classes=6): return nn.Linear(1, num_classes)\n"
    )
    assert call_factory(file, "lax", None).out_features == 6
    with pytest.raises(InputError, match=r"served\.class_names"):
        call_factory(file, "strict", None)


def test_a_network_that_fails_on_its_input_size_is_refused():
    with pytest.raises(InputError, match=r"served\.crop"):
        load(factory=lambda _: nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 2)), **STEPS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_class_names_as_users_save_them(tmp_path, encoding):
    names = tmp_path / "names.txt"
    names.write_bytes("crane \r\ncrane\r\nn01440764 tench, Tinca\r\ncafé\r\n\r\n".encode(encoding))
    served = load(names=names, factory=own, **STEPS)
    assert served.classifier.spec.classes == ["crane", "crane", "n01440764 tench, Tinca", "café"]
    assert served.aliases == [[], [], ["n01440764", "tench", "Tinca"], []]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nb\n", "2 names.*3 outputs"), (b"a\n\nb\n", "blank"), (b"", "blank"), (b"caf\xe9\n", "UTF-8")],
)
def test_bad_class_names_are_refused(tmp_path, content, message):
    (tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(weights=saved(own(3), tmp_path), names=tmp_path / "names.txt", factory=own, **STEPS)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def vit(transformers):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=32, id2label={0: "cat, feline", 1: "dog", 2: "eel"}, **sizes)
    return transformers.ViTForImageClassification(config), transformers.ViTImageProcessor(size=32)


def resnet(transformers):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], num_labels=5)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.9)
    return transformers.ResNetForImageClassification(config), processor


def rescaled_twice(transformers):
    processor = transformers.EfficientNetImageProcessor(size={"height": 40, "width": 48}, resample=2)
    return resnet(transformers)[0], processor


def save_folder(parts, folder, **changes):
    for part in parts:
        part.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.mark.parametrize("build", [vit, resnet, rescaled_twice])
def test_a_hugging_face_folder(transformers, tmp_path, capsys, build):
    network, processor = build(transformers)
    served = load("hf", save_folder((network.eval(), processor), tmp_path))
    assert capsys.readouterr().out == ""
    assert_serves_like(
        served, lambda p: processor(p, return_tensors="pt").pixel_values[0], lambda x: network(x).logits
    )
    spec = served.classifier.spec
    assert spec.classes == (["cat, feline", "dog", "eel"] if build is vit else list("01234"))
    assert spec.preprocessing.upright
    assert resolve_layers(served.classifier, [])[-1].startswith("model.classifier")


def test_half_precision_shards(transformers, tmp_path):
    network, processor = vit(transformers)
    network.half().save_pretrained(tmp_path, max_shard_size="2KB")
    processor.save_pretrained(tmp_path)
    loaded = load("hf", tmp_path).classifier.body.model.state_dict()
    torch.testing.assert_close(loaded, network.float().state_dict(), atol=0, rtol=0)


def test_a_configuration_cannot_name_code_or_paths(transformers, tmp_path):
    (tmp_path / "code.py").write_text("raise SystemExit('ran')")
    unwanted = {
        "auto_map": {"AutoConfig": "code.Config", "AutoModelForImageClassification": "code.Model"},
        "attn_implementation": "no-such-implementation",
        "_name_or_path": str(tmp_path),
    }
    spec = load("hf", save_folder(vit(transformers), tmp_path, **unwanted)).classifier.spec
    assert not unwanted.keys() & spec.config.keys()
    assert str(tmp_path) not in spec.model_dump_json()
    config = build_body(spec.model_copy(update={"config": spec.config | unwanted})).model.config
    assert (config._attn_implementation, hasattr(config, "auto_map")) == ("sdpa", False)
    for model_type in ("timm_wrapper", "bert", None):
        with pytest.raises(InputError, match=r"model\.name"):
            build_body(spec.model_copy(update={"config": {"model_type": model_type}}))


def test_incomplete_hugging_face_folders_are_refused(transformers, tmp_path):
    network, processor = vit(transformers)
    with pytest.raises(InputError, match=r"preprocessor_config\.json"):
        load("hf", save_folder([network], tmp_path))
    with pytest.raises(InputError, match="colour channels"):
        load("hf", save_folder([network, transformers.MobileViTImageProcessor()], tmp_path))
    with pytest.raises(InputError, match=r"missing.*classifier"):
        load("hf", save_folder([network.vit, processor], tmp_path))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        load("hf", tmp_path)
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    assert torch.equal(
        load("hf", tmp_path).classifier.body.model.classifier.weight, network.classifier.weight
    )


def test_the_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"bater\[hf\]"):
        load("hf", tmp_path)
