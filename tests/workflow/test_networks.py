"""Networks as users bring them: `check` refuses them, or they get as far as a scan. All in this process."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_model

from bater.core.errors import InputError
from bater.detectors.opening import open_detector
from bater.fitting.samples import SampleTable
from bater.workflow import paths
from bater.workflow.placement import place
from bater.workflow.preprocessing import Stated
from bater.workflow.served import Request, choose_for_served
from benchmarks.architectures import ARCHITECTURES, outcome, scan_after_check, settings_for, write_images
from stages.check import check

USERS = Path(__file__).parents[1] / "models/users.py"
FACTORIES = runpy.run_path(str(USERS))
USES = ["bayesian", "unchanged", "served"]
WEIGHTS = {"model": {"weights": "weights.safetensors"}}

pytestmark = pytest.mark.filterwarnings("ignore:.*(weight_norm|torch.jit).*deprecated")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked(factory, use, changes=None, classes=4):
    write_images(16, classes)
    settings = settings_for(f"{USERS}:{factory}", 16, use, changes)
    check(settings)
    return settings


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("batch_statistics", r"alone than in a batch.*stem\.1.*track_running_stats"),
        ("attention_across_images", "alone than in a batch.*batch_first"),
        ("scaled_by_the_batch", "alone than in a batch"),
        ("centred_on_the_batch", "alone than in a batch"),
        ("fails_alone", "batch of one image.*IndexError"),
        ("dropout_left_on", "two answers.*training=self.training"),
        ("noise_left_on", "two answers"),
        ("rarely_skips", "two answers"),
        ("Counting", "two answers"),
        ("FrozenStem", "no gradient reaches the image"),
        ("detached", "no gradient reaches the image"),
        ("rounded", "gradient that reaches the image is zero"),
        ("through_numpy", "cannot be differentiated"),
        ("overwrites_for_backward", "cannot be differentiated.*inplace"),
        ("softmax", "Remove its last softmax"),
        *(
            (each, "multi-label")
            for each in ("sigmoid", "percentages", "sigmoid_by_hand", "a_sigmoid_for_each_head")
        ),
        ("labels", r"int64 tensor of shape \[2\]"),
        ("not_a_number", "NaN"),
        ("traced", "TorchScript"),
        ("traced_stem", "TorchScript"),
        ("locked", "cannot be copied"),
        ("unregistered_layer", "computes something else.*ModuleList"),
        ("ExtraState", "must hold tensors"),
        ("misspelt", r"builds no network, at line \d+.*Linaer"),
    ],
)
def test_check_refuses_a_network_with_the_cause(factory, message, use):
    Path("names.txt").write_text("a\nb\nc\nd")
    with pytest.raises(InputError, match=message):
        checked(factory, use, {"served": {"class_names": "names.txt"}})


def test_init_probes_the_network_too(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(USERS.parent))
    write_images(16)
    save_model(FACTORIES["Small"](4), "weights.safetensors")
    stated = Stated(resize=[16, 16], interpolation="bilinear")
    request = Request(
        tmp_path / "images", "~/users.py:FrozenStem", tmp_path / "weights.safetensors", stated=stated
    )
    with pytest.raises(InputError, match="no gradient reaches the image"):
        choose_for_served(request, tmp_path, place(request.photos, tmp_path, "--data", "images"))


@pytest.mark.parametrize("factory", ["FailsInTraining", "LossInTraining"])
def test_training_mode_matters_only_to_a_network_that_is_trained(factory):
    save_model(FACTORIES[factory](4), "weights.safetensors")
    checked(factory, "unchanged", WEIGHTS)
    with pytest.raises(InputError, match="in training mode"):
        check(settings_for(f"{USERS}:{factory}", 16, "bayesian"))


def test_a_sigmoid_that_only_gates_the_logits_is_accepted():
    checked("gated", "bayesian")
    assert paths.CHECKED.exists()


@pytest.mark.parametrize("use", ["unchanged", "served"])
def test_a_factory_that_loads_no_weights_is_refused_unless_it_is_trained(use):
    Path("names.txt").write_text("a\nb\nc\nd")
    with pytest.raises(InputError, match=r"loads no weights into stem\.0\.weight"):
        checked("Small", use, {"served": {"class_names": "names.txt"}})


def logits_of(output):
    if isinstance(output, dict | tuple):
        return output["logits" if isinstance(output, dict) else 1]
    return getattr(output, "logits", output)


def assert_scans_like(network, settings, probabilities=lambda output: logits_of(output).softmax(1)):
    """The saved detector answers as the user's own network does, on one image as on several."""
    alone = scan_after_check(settings)
    detector = open_detector(paths.DETECTOR, settings.model.name, "cpu")
    pixels = detector.read(sorted(Path("images").glob("*/0.png")))
    together, spec = detector.scan(pixels), detector.description.network
    np.testing.assert_allclose(alone.score, together.score[:1], rtol=1e-3, atol=1e-3)
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (spec.mean, spec.std))
    expected = probabilities(network.float().eval()((torch.tensor(pixels) / 255 - mean) / std))
    torch.testing.assert_close(detector.judge(pixels)[0].exp(), expected)


@pytest.mark.parametrize(
    ("factory", "use"),
    [
        *((factory, "unchanged") for factory in ("dictionary", "half", "weight_norm", "squeezed", "lazy")),
        *((factory, "served") for factory in ("attribute", "bfloat16", "pruned", "parametrised")),
        *(pytest.param(each, "unchanged", marks=pytest.mark.slow) for each in ("with_features", "double")),
    ],
)
def test_an_unusual_network_keeps_its_answers(factory, use):
    network = FACTORIES[factory](4)
    if factory == "lazy":
        network(torch.rand(2, 3, 16, 16))
    save_model(network, "weights.safetensors")
    assert_scans_like(network, checked(factory, use, WEIGHTS))


@pytest.mark.slow
@pytest.mark.parametrize("factory", ["attribute", "half", "weight_norm", "zero_head", "lazy", "compiled"])
def test_an_unusual_network_is_trained(factory):
    assert np.isfinite(scan_after_check(checked(factory, "bayesian")).score).all()


@pytest.mark.parametrize("use", ["unchanged", "served"])
@pytest.mark.parametrize("factory", ["one_logit", "Small"])
def test_one_logit_is_that_of_the_second_of_two_classes(factory, use):
    save_model(network := FACTORIES["Small"](1), "weights.safetensors")
    settings = checked(factory, use, WEIGHTS, classes=2)
    assert_scans_like(network, settings, lambda logit: torch.cat([(-logit).sigmoid(), logit.sigmoid()], 1))


def test_one_logit_is_trained_on_two_classes_and_refused_on_more():
    assert scan_after_check(checked("one_logit", "bayesian", classes=2)).label[0] in (0, 1)
    Path("images/third").symlink_to("class000")
    with pytest.raises(InputError, match="has 1 outputs, and the data has 3 classes"):
        check(settings_for(f"{USERS}:one_logit", 16, "bayesian"))


@pytest.mark.parametrize("use", USES)
def test_a_channels_last_layer_is_stored_by_its_channels(use):
    save_model(FACTORIES["channels_last"](4), "weights.safetensors")
    scan_after_check(
        checked(
            "channels_last",
            use,
            WEIGHTS | {"detector": {"layers": ["3"], "signals": ["photo_textures"] * (use == "served")}},
        )
    )
    stored = SampleTable(paths.activations("clean")).references(["3/textures"], torch.device("cpu"))
    assert stored.summaries["3/textures"].shape[1] == 3 * 12


def test_weights_for_other_classes_are_refused():
    save_model(FACTORIES["Small"](1000), "weights.safetensors")
    with pytest.raises(InputError, match=r"have 1000 outputs, and the data has 115 classes.*init --model"):
        checked("Small", "unchanged", WEIGHTS, classes=115)


@pytest.mark.parametrize(
    ("use", "classes", "data"),
    [
        ("bayesian", 3, {}),
        ("served", 3, {}),
        ("unchanged", 2, {}),
        ("bayesian", 4, {"classes": ["class000", "class002", "class003"]}),
    ],
)
def test_a_targeted_attack_on_too_few_classes_is_refused(use, classes, data, monkeypatch):
    monkeypatch.setattr("bater.workflow.checks.require_torchattacks", lambda: None)
    save_model(FACTORIES["Small"](min(3, classes)), "weights.safetensors")
    with pytest.raises(InputError, match="apgd_targeted needs four classes"):
        checked("Small", use, WEIGHTS | {"data": data, "adaptive": {"outside": ["apgd_targeted"]}}, classes)


def test_a_class_that_the_data_lacks_is_refused():
    with pytest.raises(InputError, match=r"data\.classes names 'owl'"):
        checked("Small", "bayesian", {"data": {"classes": ["class000", "owl"]}})


@pytest.mark.slow
@pytest.mark.parametrize("word", ["vit_tiny", "convnext_atto", "squeezenet", "mobilenet", "swinv2"])
def test_a_published_architecture_gets_to_a_scan(word):
    (architecture,) = (each for each in ARCHITECTURES if word in each.name)
    if architecture.config:
        pytest.importorskip("transformers")
    assert outcome(architecture) == "scanned"
