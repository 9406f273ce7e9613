"""What `bater init --model` records, asks and refuses, with tiny models and a hub on this machine."""

import contextlib
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file, save_model

from bater.core.errors import InputError
from bater.data.splits import split_photos
from bater.models.catalogue import build_published
from bater.models.classifier import Classifier
from bater.models.loaders.second import published_second, shares_architecture
from bater.runtime.description import NetworkSpec
from bater.runtime.preprocess import prepare_image
from bater.settings import parse_settings
from bater.training.witness import PHOTOS_A_CLASS
from bater.workflow import presets, served
from bater.workflow.documents import overlay
from bater.workflow.loaders.served import served_model
from stages.check import check
from tests.hub import mock_hub
from tests.models.test_loaders import publish
from tests.project.conftest import load

MODEL, SECOND = "test_resnet.r160_in1k", "test_efficientnet.r160_in1k"
STEPS = shlex.split("--resize 20 --crop 16x16 --interpolation bilinear")
PLAIN = [*STEPS, "--mean", "0", "--std", "1"]
NAMES = ["cherry", "lime", "plum"]
CODE = """
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import nn
from torchvision import transforms as T

torch.manual_seed(0)


def untrained(num_classes=3):
    return nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))


def new_head(num_classes=3):
    network = untrained(num_classes)
    network[0].load_state_dict({"weight": torch.eye(3)[..., None, None], "bias": torch.zeros(3)})
    return network


def build(num_classes=3):
    # It answers 0 for red, 1 for green and 2 for blue. It never runs `spare`.
    network = new_head(num_classes)
    network[3].load_state_dict({"weight": torch.eye(num_classes, 3), "bias": torch.zeros(num_classes)})
    network[3].spare = nn.Linear(2, 2)
    return network


def prepare(path, read=Image.open, resize=T.Resize(20), mean=(0.1, 0.2, 0.3)):
    return T.Normalize(mean, 0.5)(T.ToTensor()(T.CenterCrop(16)(resize(read(path).convert("RGB")))))


def upright(path): return prepare(path, read=lambda path: ImageOps.exif_transpose(Image.open(path)))
def batch_of_one(path): return prepare(path)[None].numpy()
def in_floats(path):
    return T.Normalize((0.1, 0.2, 0.3), 0.5)(T.CenterCrop(16)(T.Resize(20)(T.ToTensor()(Image.open(path)))))
def other_mean(path): return prepare(path, mean=(0.4, 0.5, 0.6))
def nearest(path): return prepare(path, resize=T.Resize(20, T.InterpolationMode.NEAREST))
def squashed(path): return prepare(path, resize=T.Resize((20, 20)))
def bgr(path): return prepare(path).flip(0)
def channels_last(path): return prepare(path).permute(1, 2, 0)
def broken(path): return np.load(path + "x")
def exits(path): raise SystemExit(2)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    values, tiny = presets.values, {"served": {"second_network": f"timm/{SECOND}"}}
    monkeypatch.setattr(presets, "values", lambda name: overlay(values(name), tiny))
    with mock_hub(tmp_path / "cache") as hub:
        hub.publish_timm(SECOND)
        yield hub


def write_photos(folders=("", "", ""), count=84, **options):
    """Noisy photos that are red, green and blue in turn."""
    shutil.rmtree("photos", ignore_errors=True)
    rng = np.random.default_rng(0)
    for number in range(count):
        pixels = rng.integers(0, 150, (24, 36, 3)) + 100 * np.eye(3)[number % 3]
        (folder := Path("photos", folders[number % 3])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png", **options)


@pytest.fixture
def init(bater, hub):
    write_photos()
    Path("own.py").write_text(CODE)

    def call(model, *more, status=0):
        shutil.rmtree("project", ignore_errors=True)
        said = bater("init", "project", "--data", "photos", "--model", model, *more, status=status)
        assert Path("project").exists() == (status == 0)
        return said

    return call


def settings():
    return parse_settings(load("project/params.yaml"))


def classifier_of_a_later_run():
    found = settings()
    with contextlib.chdir("project"):
        return served_model(found).classifier


def save_vit(folder="vit", labels=3, **options):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=labels, **sizes, **options)
    (model := transformers.ViTForImageClassification(config)).save_pretrained(folder)
    transformers.ViTImageProcessor(size=16).save_pretrained(folder)
    return model


def publish_vit(hub):
    model = save_vit()
    Path("vit/README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return model, hub.publish("org/vit", {file.name: file.read_bytes() for file in Path("vit").iterdir()})


def test_later_runs_get_the_revision_that_init_saw_and_keep_its_licence(init, hub, tmp_path):
    second = timm.create_model(SECOND)
    (first, commit), second_commit = publish_vit(hub), hub.publish_timm(SECOND, second)
    assert re.search(r"(?s)Licence: cc-by-nc-4\.0.*second network.*Licence: apache-2\.0", init("hf/org/vit"))
    assert settings().model.name == f"hf/org/vit@{commit}"
    assert settings().served.second_network == f"timm/{SECOND}@{second_commit}"
    assert (publish_vit(hub)[1], hub.publish_timm(SECOND)) != (commit, second_commit)
    shutil.rmtree(tmp_path / "cache")
    for hub.status in (None, 503):  # the second time, the cache has it all
        served, later = classifier_of_a_later_run(), published_second(settings().served.second_network)
        assert torch.equal(served.body.model.classifier.weight, first.classifier.weight)
        assert torch.equal(later.body.classifier.weight, second.classifier.weight)
    assert (served.spec.licence, later.spec.licence) == ("cc-by-nc-4.0", "apache-2.0")


def test_a_timm_name_gets_its_tag_and_revision_and_an_older_revision_can_be_named(init, hub):
    commit = hub.publish_timm(MODEL, first := timm.create_model(MODEL))
    init("timm/test_resnet")
    assert settings().model.name == f"timm/{MODEL}@{commit}"
    hub.publish_timm(MODEL)
    init(f"timm/{MODEL}@{commit}")
    assert torch.equal(classifier_of_a_later_run().body.fc.weight, first.fc.weight)
    assert "Check the name and the revision" in init(f"timm/{MODEL}@nothing", status=2)


def test_a_torchvision_name_gets_the_name_of_its_weights(init, monkeypatch):
    publish(monkeypatch, torchvision.models.squeezenet1_1().state_dict())
    assert "Licence: not stated" in init("torchvision/squeezenet1_1", "--resize", "32x32")
    assert settings().model.name == "torchvision/squeezenet1_1.IMAGENET1K_V1"


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("model", ["hf/org/vit", f"timm/{MODEL}", "own.py:build"])
def test_an_outage_is_named_also_if_only_the_second_network_needs_the_hub(init, hub, model, status):
    hub.status = status
    said = init(model, *PLAIN, status=2)
    assert re.search(rf"(?s)could not be downloaded.*try again later.*{status}", said)
    assert ("second network" in said) == (model == "own.py:build")


def test_a_hub_that_is_down_is_named(init, hub):
    hub.shutdown()
    hub.server_close()
    assert re.search("Check the connection.*refused", init("hf/org/vit", status=2))


@pytest.mark.parametrize("labels", [1, 3])
def test_regression_is_refused_by_name(init, labels):
    save_vit(labels=labels, problem_type="regression")
    assert "is a regression model" in init("vit", status=2)


def test_a_multi_label_model_is_known_by_its_configuration_and_protect_names_its_labels(init):
    save_vit(problem_type="multi_label_classification", id2label=dict(enumerate(NAMES)))
    init("vit", "--protect", "plum,cherry")
    spec = classifier_of_a_later_run().spec
    assert (spec.classes, spec.output_names) == (["none", "cherry", "plum", "cherry+plum"], NAMES)
    assert "2 thresholds for 3 labels" in init("vit", "--multi-label", "0.3,0.6", status=2)


def test_one_label_that_is_on_or_off_is_two_classes(init):
    save_vit(labels=1, problem_type="multi_label_classification")
    assert "with 2 classes" in init("vit")


@pytest.mark.parametrize("labels", [3, 5])
@pytest.mark.parametrize("model", ["adapter", "hf/org/vit --weights adapter", "hf/org/adapter", "vit"])
def test_an_adapter_gives_pefts_logits_wherever_its_model_lies(init, hub, model, labels):
    peft, (base, revision) = pytest.importorskip("peft"), publish_vit(hub)
    base.classifier = torch.nn.Linear(8, labels)
    config = peft.LoraConfig(
        target_modules="all-linear", modules_to_save=["classifier"], init_lora_weights=False
    )
    (adapted := peft.get_peft_model(base, config).eval()).save_pretrained("adapter")
    described = json.loads((file := Path("adapter/adapter_config.json")).read_text())
    unsafe = {"megatron_config": {"a": 1}, "megatron_core": "no_such_module"}
    file.write_text(json.dumps(described | unsafe | {"base_model_name_or_path": "org/vit"}))
    hub.publish("org/adapter", {file.name: file.read_bytes() for file in Path("adapter").iterdir()})
    shutil.copytree("adapter", "vit", dirs_exist_ok=True)
    init(*model.split())
    assert settings().model.name == ("hf" if model == "vit" else f"hf/org/vit@{revision}")
    images = torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(classifier_of_a_later_run()(images), adapted(images * 2 - 1).logits)


def test_an_adapter_that_lacks_a_tensor_or_its_model_is_refused(init):
    config = pytest.importorskip("peft").LoraConfig(target_modules="all-linear")
    pytest.importorskip("peft").get_peft_model(save_vit(), config).save_pretrained("adapter")
    assert "Copy that model's files" in init("adapter", status=2)
    shutil.copytree("adapter", "vit", dirs_exist_ok=True)
    tensors = load_file("adapter/adapter_model.safetensors")
    save_file(dict(list(tensors.items())[1:]), "vit/adapter_model.safetensors")
    assert "The adapter does not fit" in init("vit", status=2)


def test_a_timm_folder_keeps_its_size_normalisation_arguments_and_names(init):
    network = timm.create_model("test_vit", num_classes=3, img_size=32, depth=1).eval()
    network.pretrained_cfg |= {"input_size": (3, 32, 32), "mean": (0.1, 0.2, 0.3)}
    arguments = {"depth": 1, "checkpoint_path": "elsewhere.pth"}
    timm.models._hub.save_for_hf(
        network, "saved", {"label_names": NAMES}, arguments, safe_serialization=False
    )
    init("saved")
    classifier, images = classifier_of_a_later_run(), torch.rand(2, 3, 32, 32)
    assert classifier.spec.classes == NAMES
    inputs = torchvision.transforms.Normalize((0.1, 0.2, 0.3), network.pretrained_cfg["std"])(images)
    torch.testing.assert_close(classifier(images), network(inputs))


@pytest.mark.parametrize("name", [f"timm/{MODEL}", "torchvision/squeezenet1_1"])
def test_weights_for_one_channel_get_grey_photos(init, name):
    network = build_published(name, 3).eval()
    first = next(layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d))
    first.weight = torch.nn.Parameter(first.weight.sum(1, keepdim=True))
    torch.save(network.state_dict(), "own.pth")
    flags = ["--weights", "own.pth", "--resize", "64x64", "--interpolation", "cv2-area"]
    assert "take one value each" in init(name, *flags, "--mean", "0,0,0", "--std", "1,1,1", status=2)
    init(name, *flags, "--mean", "0", "--std", "1")
    torch.testing.assert_close(
        classifier_of_a_later_run()(images := torch.rand(2, 1, 64, 64)), network(images)
    )


@pytest.mark.parametrize(
    ("name", "cause"), [("classifier.lora_A.weight", "LoRA"), ("calibration.scale", "The weights in")]
)
def test_no_tensor_is_dropped(init, name, cause):
    save_vit()
    save_model(timm.create_model(MODEL), "own.safetensors")
    for file in ("vit/model.safetensors", "own.safetensors"):
        save_file({k: v.clone() for k, v in load_file(file).items()} | {name: torch.ones(2, 8)}, file)
    for arguments in (["vit"], [f"timm/{MODEL}", "--weights", "own.safetensors", *PLAIN]):
        said = init(*arguments, status=2)
        assert name in said
        assert cause in said


@pytest.mark.parametrize("harden", [[], ["--harden"]])
@pytest.mark.parametrize(
    ("stated", "missing"),
    [([], "resize, crop, interpolation"), (STEPS, "mean, std"), ([*PLAIN[:2], *PLAIN[4:]], "crop")],
)
def test_own_weights_need_their_preprocessing_stated(init, stated, missing, harden):
    write_photos(NAMES)
    save_model(timm.create_model(MODEL, num_classes=3), "own.safetensors")
    for model in (["own.py:build"], [f"timm/{MODEL}", "--weights", "own.safetensors"]):
        said = init(*model, *(["--resize", "200", *stated[2:]] if stated else []), *harden, status=2)
        assert re.search(f"--resize.*--crop.*--interpolation.*--mean.*--std.*Missing: {missing}", said)


def test_the_values_that_the_refusal_offers_give_the_published_preprocessing(init):
    """Both as flags, and in a params.yaml that names own weights and leaves the steps empty."""
    save_model(network := timm.create_model(MODEL), "own.safetensors")
    model = [f"timm/{MODEL}", "--weights", "own.safetensors"]
    init(*model, *shlex.split(init(*model, status=2).splitlines()[2]))
    spec, config = classifier_of_a_later_run().spec, timm.data.resolve_model_data_config(network)
    assert (spec.shape, tuple(spec.mean), tuple(spec.std)) == (
        config["input_size"],
        config["mean"],
        config["std"],
    )
    stated = settings().served
    assert stated.resize == [timm.data.create_transform(**config).transforms[0].size]
    empty = overlay(load("project/params.yaml"), {"served": {"resize": [], "crop": [], "interpolation": ""}})
    values = f"served.resize: {stated.resize}, served.crop: [160, 160], served.interpolation: bilinear"
    with contextlib.chdir("project"), pytest.raises(InputError, match=re.escape(values)):
        check(parse_settings(empty))


@pytest.mark.parametrize(
    "flags", ["--resize 2x", "--mean 123,116,103 --std 58,57,57", "--interpolation area", "--multi-label 1"]
)
def test_a_malformed_flag_is_named(init, flags, capsys):
    with pytest.raises(SystemExit):
        init("own.py:build", *flags.split())
    assert f"argument {flags.split()[0]}" in capsys.readouterr().err


def against(function):
    return [
        "own.py:build",
        *STEPS,
        "--mean",
        "0.1,0.2,0.3",
        "--std",
        "0.5,0.5,0.5",
        "--preprocess",
        f"own.py:{function}",
    ]


@pytest.mark.parametrize("function", ["batch_of_one", "channels_last"])
def test_steps_that_give_the_inputs_of_the_users_code_pass(init, function):
    assert f"own.py:{function} gives the same inputs" in init(*against(function))


def test_a_later_run_has_the_steps_of_the_users_code_with_no_other_flag(init):
    assert "within 0.5 grey levels" in init("own.py:build", "--preprocess", "own.py:in_floats")
    init("own.py:build", "--preprocess", "own.py:bgr")
    classifier, own = classifier_of_a_later_run(), runpy.run_path("own.py")
    pixels = prepare_image(Path("photos/0.png"), (3, 16, 16), classifier.spec.preprocessing)
    expected = own["build"]()(own["bgr"]("photos/0.png")[None])
    torch.testing.assert_close(classifier(torch.tensor(pixels)[None] / 255), expected)


@pytest.mark.parametrize(("function", "upright"), [("prepare", False), ("upright", True)])
def test_the_users_code_settles_the_exif_orientation(init, function, upright):
    (exif := Image.Exif())[0x0112] = 6
    write_photos(exif=exif)
    init(*against(function))
    assert classifier_of_a_later_run().spec.preprocessing.upright == upright


@pytest.mark.parametrize(
    ("function", "how"),
    [
        ("other_mean", "has [0.4, 0.5, 0.6]. Leave out --mean"),
        ("nearest", "has nearest. Leave out --interpolation"),
        ("squashed", "has [20, 20]. Leave out --resize"),
        ("broken", "FileNotFoundError"),
        ("exits", "SystemExit"),
        ("absent", "defines no function"),
    ],
)
def test_how_the_users_code_differs_is_said(init, function, how):
    assert how in init(*against(function), status=2)


def test_the_users_code_can_confirm_the_published_steps_for_own_weights(init):
    save_model(timm.create_model(MODEL), "own.safetensors")
    Path("steps.py").write_text(
        "import timm\nfrom PIL import Image\n"
        f"config = timm.data.resolve_model_data_config(timm.create_model('{MODEL}'))\n"
        "def prepare(path): return timm.data.create_transform(**config)(Image.open(path))\n"
    )
    init(f"timm/{MODEL}", "--weights", "own.safetensors", "--preprocess", "steps.py:prepare")
    found = settings()
    assert (found.served.crop, found.served.interpolation) == ([160, 160], "bilinear")


def test_hardening_takes_the_stated_size_and_normalisation_and_checks_them(init):
    write_photos(NAMES, 120)
    assert "Leave out --mean" in init(*against("other_mean"), "--harden", status=2)
    assert "your model as it is" in init(*against("prepare"), "--harden")
    found = settings()
    assert (found.data.size, found.model.mean, found.model.std) == ([16, 16], [0.1, 0.2, 0.3], [0.5] * 3)
    assert found.defences.compare["before"].training(found.train).epochs == 0


def test_a_factory_must_load_its_weights_but_for_a_head_that_is_to_be_trained(init):
    write_photos(NAMES, 120)
    assert "loads no weights into 0.weight" in init("own.py:untrained", *PLAIN, status=2)
    assert "loads no weights into 3.weight" in init("own.py:new_head", *PLAIN, status=2)
    assert "loads no weights" in init("own.py:untrained", *PLAIN, "--harden", status=2)
    assert "plain fine-tuning" in init("own.py:new_head", *PLAIN, "--harden")


def test_labels_at_chance_are_refused_until_the_classes_are_named_in_order(init):
    write_photos(names := ["lime", "cherry", "plum"], 120)
    assert re.search("near chance.*--class-names", init("own.py:build", *PLAIN, status=2))
    assert re.search("near chance.*Rename", init("own.py:build", *PLAIN, "--harden", status=2))
    Path("names.txt").write_text("\n".join(names))
    assert "agrees with 100%" in init("own.py:build", *PLAIN, "--class-names", "names.txt")
    assert classifier_of_a_later_run().spec.classes == names


def save_with_the_published_head(outputs):
    """Fit three of timm's 1,000 outputs to red, green and blue."""
    network = timm.create_model(MODEL).eval().requires_grad_(False)
    images = 0.3 + 0.4 * torch.eye(3).repeat(20, 1)[..., None, None] + 0.3 * (torch.rand(60, 3, 16, 16) - 0.5)
    features = network.forward_head(network.forward_features(images), pre_logits=True)
    network.fc.weight[outputs] = ((features - features.mean(0)).pinverse(1e-1) @ torch.eye(3).repeat(20, 1)).T
    network.fc.bias[outputs] = 100 - network.fc.weight[outputs] @ features.mean(0)
    save_model(network, "own.safetensors")
    return [f"timm/{MODEL}", "--weights", "own.safetensors", *PLAIN]


def test_own_weights_with_the_published_head_never_get_the_published_names(init):
    assert "tench" not in init(*save_with_the_published_head([0, 1, 2]))
    assert classifier_of_a_later_run().spec.classes[:2] == ["0", "1"]
    write_photos(NAMES)
    assert "in order: cherry, lime, plum" in init(*save_with_the_published_head([0, 1, 2]))
    assert "Which output is which?" in init(*save_with_the_published_head([0, 1, 7]), status=2)


def test_rows_without_a_photo_are_named(init):
    rows = [f"{number}.png,{NAMES[number % 3]}\n" for number in range(86)]
    Path("photos/labels.csv").write_text("".join(["file,label\n", *rows]))
    assert "2 rows of labels.csv name no photo: 84.png, 85.png" in init("own.py:build", *PLAIN)


@pytest.mark.parametrize("harden", [[], ["--harden"]])
def test_photos_that_need_a_white_level_get_a_project_to_set_it_in(init, harden):
    write_photos(NAMES, 120)
    for file in Path("photos").rglob("*.png"):
        Image.fromarray(np.asarray(Image.open(file), np.uint16)[..., 0] * 16).save(file)
    assert "data.white_level" in init("own.py:build", *PLAIN, *harden)


def test_few_photos_get_a_randomised_witness_and_are_told_how_many_more_to_bring(init):
    said = init("own.py:build", *PLAIN)
    assert (settings().witness.name, settings().detector.witness_share) == ("randomised", 0.2)
    missing = int(re.search(r"bring ([\d,]+) more", said)[1].replace(",", ""))
    assert missing == 3 * PHOTOS_A_CLASS + 400 - 84  # 400 are held out
    assert "too few photos for --witness" in init("own.py:build", *PLAIN, f"--witness=timm/{MODEL}", status=2)


@pytest.mark.parametrize("name", ["randomized", ""])
def test_a_misspelt_witness_is_named_before_the_photos_are_counted(init, name):
    assert f"--witness is {name!r}." in init("own.py:build", *PLAIN, f"--witness={name}", status=2)


def test_with_just_those_photos_a_witness_is_trained_and_its_time_is_told(init, hub, monkeypatch):
    monkeypatch.setattr("bater.workflow.witness.DEFAULT_WITNESS", f"timm/{MODEL}")
    commit = hub.publish_timm(MODEL)
    write_photos(count=3 * PHOTOS_A_CLASS + 400)
    said = init("own.py:build", *PLAIN)
    assert settings().witness.name == f"timm/{MODEL}@{commit}"
    assert f"Splits made: {3 * PHOTOS_A_CLASS} training" in said
    assert re.search("minutes? to train the witness", said)
    assert "bring" not in said
    assert settings().detector.witness_share == 0.8


def test_the_witness_starts_from_the_users_weights_with_no_download(init):
    save_model(timm.create_model(MODEL), "robust.safetensors")
    write_photos(("train", "val", "val"), 150)
    said = init("own.py:build", *PLAIN, f"--witness=timm/{MODEL}", "--witness-weights=robust.safetensors")
    assert Path("project", settings().witness.weights).samefile("robust.safetensors")
    assert f"bring {3 * PHOTOS_A_CLASS - 50} more" in said
    refused = init("own.py:build", *PLAIN, "--witness=none", "--witness-weights=robust.safetensors", status=2)
    assert "for a witness that is trained" in refused


@pytest.mark.parametrize("flag", ["--fast", "--witness=none"])
def test_the_witness_can_be_left_out(init, flag):
    assert "Witness: none" in init("own.py:build", *PLAIN, flag)
    assert not settings().witness.enabled


def test_protect_takes_the_names_that_the_folders_give_the_classes(init):
    write_photos(NAMES)
    assert "photos of lime and plum count" in init("own.py:build", *PLAIN, "--protect", "plum, lime").replace(
        ",", " and"
    )
    assert settings().attack.protect == ["plum", "lime"]
    assert "--protect names 'plums'" in init("own.py:build", *PLAIN, "--protect=plums", status=2)


def test_a_model_of_the_second_networks_architecture_is_known_by_its_convolutions():
    def wrapped(body):
        return Classifier(NetworkSpec(name="custom", classes=[], shape=(3, 32, 32)), body)

    second = wrapped(timm.create_model("mobilenetv3_small_100"))
    assert shares_architecture(second, wrapped(torchvision.models.mobilenet_v3_small(num_classes=5)))
    assert not shares_architecture(second, wrapped(torchvision.models.mobilenet_v2()))
    assert not shares_architecture(second, wrapped(torchvision.models.resnet18()))


@pytest.mark.parametrize(
    ("photos", "fpr", "calibration"), [(700, 0.05, 252), (20_000, 0.05, 18_500), (20_000, 0.001, 15_000)]
)
def test_calibration_takes_all_the_photos_that_the_other_splits_do_not_need(photos, fpr, calibration):
    values = overlay(presets.values("photos"), {"detector": {"fpr": fpr}})
    served._choose_splits(values, np.zeros(photos, bool), new_head=False)
    split = split_photos(np.zeros(photos, bool), parse_settings(values).data, 0)
    assert (len(split.test), (split.test_splits == "calibration").sum()) == (photos, calibration)
