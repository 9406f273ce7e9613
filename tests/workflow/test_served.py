"""From `bater init --model` to a scan, on a tiny timm model, against that library's own pipeline."""

import contextlib
import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_model
from scipy.special import softmax
from torchvision.transforms.functional import pil_to_tensor

import bater
from bater.cli.main import main
from bater.core.errors import InputError
from bater.data.store import ImageTable
from bater.models.witness import stand_in_key
from bater.report.verdict import verdict
from bater.workflow import presets
from stages.check import check
from tests.hub import mock_hub
from tests.workflow.project import ENVIRONMENT, Project

pytestmark = pytest.mark.workflow

MODEL, SECOND = "test_resnet.r160_in1k", "test_efficientnet.r160_in1k"
COLOURS = np.array([[150, 110, 110], [110, 150, 110], [110, 110, 150]])
STEPS = ["--resize", 168, "--crop", "160x160", "--interpolation", "bilinear", "--mean", 0.5, "--std", 0.5]
QUICK = {
    "attack.eps": 0.25,
    "attack.extra": {
        "walk": {"foolbox": "DatasetAttack", "images": 6, "hold": 0},
        "transfer": {"method": "transfer", "eps": 0.1, "options": {"steps": 2}, "images": 8},
    },
    "detector.evaluation_only": [],
    "detector.traces": ["transfer"],
    "attack.fgsm.images": 20,
    "attack.pgd": {"images": 20, "steps": 4, "relative_step": 0.5},
    "attack.cw": {"images": 4, "steps": 3, "searches": 1},
    "detector.refit": {"rounds": 1, "images": 2, "steps": 2, "restarts": 1},
    "sample.passes": 2,
    "adaptive.attacks": ["witness", "selective", "matching", "gradient_free"],
    "adaptive.random_steps": 3,
    "adaptive.images": 3,
    "adaptive.steps": 3,
    "adaptive.queries": 3,
    "adaptive.restarts": 2,
    "adaptive.targets": 2,
    "adaptive.long_steps": 2,
    "attack.sparse": {"norms": ["l1", "l0"], "images": 3, "draws": 1, "steps": 2, "l1_eps": 100.0},
    "adaptive.outside": ["apgd"],
    "adaptive.outside_steps": 2,
    "evaluate.resamples": 100,
}


class Library:
    """A tiny model whose head tells three tints apart, served as timm does it."""

    def __init__(self, photos):
        torch.manual_seed(0)
        self.model = timm.create_model(MODEL, num_classes=3).eval().requires_grad_(False)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        features = self.model.forward_head(self.model.forward_features(self.inputs(photos)), pre_logits=True)
        centred = features - features.mean(0)
        self.model.fc.weight[:] = (centred.pinverse(1e-2) @ (5 * torch.eye(3)[np.arange(len(photos)) % 3])).T
        self.model.fc.bias[:] = -self.model.fc.weight @ features.mean(0)

    def inputs(self, files):
        return torch.stack([self.transform(Image.open(file).convert("RGB")) for file in files])

    def labels(self, files):
        return self.model(self.inputs(files)).argmax(1).numpy()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photos of several sizes, the model's weights, and a hub that has a tiny second network."""
    home, rng = tmp_path_factory.mktemp("served"), np.random.default_rng(0)
    (home / "photos").mkdir()
    for number in range(96):
        pixels = COLOURS[number % 3] + rng.integers(-30, 30, (5, 5, 3))
        size = [(60, 48), (48, 70), (48, 70), (900, 40)][number % 4 if number < 16 else number % 2]
        Image.fromarray(pixels.astype(np.uint8)).resize(size).save(home / f"photos/{number:02}.jpg")
    save_model(library_of(home).model, home / "mine.safetensors")
    values = presets.values

    def with_tiny_second(name):
        found = values(name)
        found["served"]["second_network"] = f"timm/{SECOND}"
        return found

    with pytest.MonkeyPatch.context() as patch, mock_hub(home / "cache") as hub:
        hub.publish_timm(SECOND)
        patch.setattr(presets, "values", with_tiny_second)
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        yield home


def library_of(home):
    return Library(sorted((home / "photos").iterdir()))


def init(home, folder, *arguments, photos="photos", status=0):
    with contextlib.redirect_stdout(printed := io.StringIO()), contextlib.redirect_stderr(printed):
        found = main(["init", str(folder), "--data", str(home / photos), *map(str, arguments)])
    assert found == status, printed.getvalue()
    return printed.getvalue()


def init_timm(home, folder, *arguments, **options):
    return init(
        home,
        folder,
        "--model",
        f"timm/{MODEL}",
        "--weights",
        home / "mine.safetensors",
        *STEPS,
        *arguments,
        **options,
    )


@pytest.fixture(scope="module")
def project(home):
    project = Project(home / "project")
    project.said = init_timm(home, project.root)
    project.set(QUICK)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        project.run_in_process()
    project.printed = printed.getvalue()
    return project


@pytest.fixture
def with_the_runs_key(monkeypatch):
    """A loaded randomised witness then draws as the run's did."""
    monkeypatch.setattr("bater.models.witness.secrets", SimpleNamespace(token_hex=lambda: stand_in_key(0)))


def files_of(table):
    return [io.BytesIO(file) for file in table.column("file")]


def test_init_says_what_it_found_and_names_no_path_of_the_machine(project, home):
    for words in (
        "96 photos",
        "3 classes",
        "own answers stand in",
        "crop the centre 160 x 160",
        "a new head",
        "Time:",
    ):
        assert words in project.said
    assert "served.max_side" in project.said
    assert str(home) not in (project.root / "params.yaml").read_text()


def test_the_run_says_that_there_were_no_labels_and_ends_with_the_verdict(project):
    assert project.metrics["model"]["accuracy"] is None
    page = (project.root / "reports/report.html").read_text()
    assert "own answers" in page
    assert "marks the kinds of corruption that the detector was fitted to pass" in page
    assert "Should I deploy this?" in project.printed[project.printed.index("report.html") :]
    assert {"jpeg_60", "mild_noise", "resize"} < set(project.metrics["harmless"])


def test_the_detector_has_the_models_weights_labels_and_pixels_and_no_references(project, home):
    folder, library, files = project.root / "models/detector", library_of(home), sorted(home.glob("photos/*"))
    torch.testing.assert_close(
        load_file(folder / "network.safetensors"), load_file(home / "mine.safetensors"), rtol=0, atol=0
    )
    assert list(load_file(folder / "references.safetensors")) == ["labels"]
    detector = bater.load(folder)
    assert detector.description.network.licence.startswith("the user's own")
    assert [spec.licence for spec in detector.description.other_networks.values()] == ["apache-2.0"]
    resize, crop = library.transform.transforms[:2]
    pixels = detector.read(files)
    np.testing.assert_array_equal(pixels, [pil_to_tensor(crop(resize(Image.open(file)))) for file in files])
    np.testing.assert_array_equal(detector.scan(pixels).label, library.labels(files))
    assert len(set(library.labels(files))) == 3


@pytest.mark.usefixtures("with_the_runs_key")
@pytest.mark.parametrize("name", ["fgsm", "pgd"])
def test_attacked_files_are_within_eps_fool_the_library_and_scan_as_reported(project, home, name, tmp_path):
    table, photos = ImageTable(project.root / f"data/images/{name}.parquet"), sorted(home.glob("photos/*"))
    for source, file in zip(table.column("source"), files_of(table), strict=True):
        (tmp_path / f"{source}.png").write_bytes(file.getvalue())
        before, after = (np.asarray(Image.open(each), int) for each in (photos[source], file))
        assert max(before.shape) > 800 or abs(after - before).max() == 63
    reported = pd.read_parquet(project.root / "reports/scores.parquet").query("set == @name")
    files = [tmp_path / f"{source}.png" for source in reported["source"]]
    np.testing.assert_array_equal(library_of(home).labels(files), reported["predicted"])
    assert reported["adversarial"].mean() > 0.5
    main(
        [
            "scan",
            *map(str, files),
            "--detector",
            str(project.root / "models/detector"),
            "--out",
            str(out := tmp_path / "v.csv"),
        ]
    )
    np.testing.assert_allclose(pd.read_csv(out)["score"], reported["score"], rtol=1e-3, atol=1e-2)


@pytest.mark.usefixtures("with_the_runs_key")
@pytest.mark.parametrize("name", ["witness", "selective", "matching", "gradient_free", "outside_apgd"])
def test_an_adaptive_attacks_verdicts_are_those_of_its_files(project, name):
    table, detector = (
        ImageTable(project.root / f"data/stress/{name}.parquet"),
        bater.load(project.root / "models/detector"),
    )
    verdicts = detector.scan(detector.read(table.column("file")))
    assert name == "outside_apgd" or table.column("linf").max() > 0  # it returns the clean image if it fails
    np.testing.assert_array_equal(verdicts.label, table.column("predicted"))
    np.testing.assert_allclose(verdicts.score, table.column("score"), rtol=1e-3, atol=1e-2)


def test_every_signal_passes_gradients_to_the_pixels(project, home):
    detector = bater.load(project.root / "models/detector")
    images = (torch.from_numpy(detector.read(sorted(home.glob("photos/*"))[:2])) / 255).requires_grad_()
    summaries = detector._scorer.sampler(images).summaries
    columns = ["/second", "/passes", "/wavelets", "/residuals", "/patches", "/witness"]
    assert set(summaries) == set(columns)
    for column in columns:
        assert torch.autograd.grad(summaries[column].sum(), images, retain_graph=True)[0].abs().sum() > 0


def test_the_second_networks_new_head_learns_the_models_answers(project):
    rows = pd.read_parquet(project.root / "features/activations/clean.parquet")
    second = softmax(np.stack(rows["/second"]), 1)
    assert (second.argmax(1) == rows["predicted"]).mean() > 0.7


def test_another_normalisation_reaches_prepare_and_a_detector_with_references_is_refused(project, tmp_path):
    copy = project.copy(tmp_path / "copy")
    before = (copy.root / "data/checked.json").read_text()
    copy.set({"model.mean": [0.4], "model.std": [0.3]})
    with contextlib.chdir(copy.root):
        check(copy.settings)
        assert json.loads(Path("data/checked.json").read_text()) != json.loads(before)
        copy.set({"detector.name": "combined", "data.holdout": 1.0})
        with pytest.raises(InputError, match="needs training photos of every class"):
            check(copy.settings)


def test_too_few_photos_get_the_number_that_is_enough(home, tmp_path):
    said = init_timm(home, tmp_path / "strict", "--fpr", "0.01", status=2)
    assert "needs at least 159, and there are 96" in said
    assert not (tmp_path / "strict").exists()
    (home / "more").mkdir()
    for number in range(159):
        (home / f"more/{number}.jpg").symlink_to(home / f"photos/{number % 96:02}.jpg")
    init_timm(home, tmp_path / "strict", "--fpr", "0.01", "--fast", photos="more")
    settings = Project(tmp_path / "strict").settings
    assert (settings.data.calibration, settings.detector.name) == (99, "photo_fast")


def test_a_factory_and_labels_are_linked_and_what_is_stated_is_written_down(home, tmp_path):
    (home / "net.py").write_text(
        "import torch\nfrom torch import nn\n"
        "def build():\n"
        "    (layer := nn.Conv2d(3, 3, 1, bias=False)).weight.data = torch.eye(3)[..., None, None]\n"
        "    return nn.Sequential(layer, nn.AdaptiveAvgPool2d(1), nn.Flatten())\n"
    )
    (home / "mine.csv").write_text("file,label\n" + "".join(f"{n:02}.jpg,{n % 3}\n" for n in range(96)))
    said = init(home, tmp_path, "--model", f"{home}/net.py:build", "--labels", home / "mine.csv", *STEPS)
    assert all(words in said for words in ("from mine.csv", "--network network.py:build"))
    settings = Project(tmp_path).settings
    assert (settings.served.resize, settings.served.labels, settings.model.name) == (
        [168],
        "labels.csv",
        "network.py:build",
    )
    with contextlib.chdir(tmp_path):
        check(settings)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--model", "resnet18"], "It takes timm/NAME"),
        (["--model", "timm/resnet81"], "does not have"),
        (["--model", "absent.py:build"], "does not exist"),
        (["--model", f"timm/{MODEL}", "--weights", "absent.safetensors"], "--weights is absent"),
        (["--model", f"timm/{MODEL}", "--preset", "mnist"], "takes no --preset"),
        (["--model", f"timm/{MODEL}", "--fpr", "5"], "detector.fpr"),
        (["--fast"], "--fast goes with --model"),
        ([], "bater init --model"),
    ],
)
def test_bad_arguments_are_named_and_leave_nothing(home, tmp_path, arguments, words):
    assert words in init(home, tmp_path / "new", *arguments, status=2)
    assert not (tmp_path / "new").exists()


def run_briefly(home, name, *arguments, **changes):
    project = Project(home / name)
    project.said = init(home, project.root, *arguments)
    few = {key: value for key, value in QUICK.items() if key.startswith(("attack.eps", "attack.cw", "eval"))}
    project.set(few | {"attack.pgd.steps": 4, "detector.corruptions": []} | changes)
    project.run_in_process()
    return project, bater.load(project.root / "models/detector")


def as_onnx(home, name):
    network = torch.nn.Sequential(
        library_of(home).model, torch.nn.Sigmoid() if "labels" in name else torch.nn.Identity()
    )
    torch.onnx.export(network.eval(), (torch.rand(1, 3, 160, 160),), home / name, verbose=False)
    return home / name


def test_a_multi_label_onnx_model_behind_opencv_from_init_to_the_export(home, tmp_path):
    cv2, runtime = pytest.importorskip("cv2"), pytest.importorskip("onnxruntime")
    steps = ["--resize", "160x160", "--interpolation", "cv2-linear", "--mean", 0.5, "--std", 0.5]
    flags = [
        "--model",
        model := as_onnx(home, "labels.onnx"),
        *steps,
        "--multi-label",
        0.9,
        "--protect",
        "0,2",
    ]
    brief = {
        key: QUICK[key]
        for key in QUICK
        if key.startswith(("adaptive", "attack.sparse", "attack.extra", "detector.ev", "detector.tr"))
    }
    brief |= {"adaptive.attacks": ["witness"], "adaptive.outside": [], "attack.pgd.images": 20}
    project, detector = run_briefly(home, "multi-label", *flags, **brief)
    files, session = sorted((home / "photos").iterdir())[:24], runtime.InferenceSession(model)
    pixels = np.stack([cv2.resize(cv2.imread(file)[..., ::-1], (160, 160)) for file in files]).transpose(
        0, 3, 1, 2
    )
    inputs = ({session.get_inputs()[0].name: each[None] / np.float32(127.5) - 1} for each in pixels)
    expected = np.concatenate([session.run(None, each)[0] for each in inputs])
    verdicts = detector.scan(detector.read(files))
    np.testing.assert_allclose(verdicts.probabilities, expected, atol=1e-3)
    assert verdicts.label.tolist() == ((expected > 0.9) @ [1, 0, 2]).tolist()
    metrics = json.loads((project.root / "reports/metrics.json").read_text())
    assert metrics["detect"]["pgd"]["n_adversarial"] > 0
    assert 0 <= metrics["adaptive"]["evasion"] <= 1
    assert any((project.root / "data/links/factory_files").glob("*labels.onnx.data"))

    large = np.array(Image.open(files[0]).resize((1280, 1280)))
    for down, across in np.ndindex(2, 2):
        large[3 + down :: 8, 3 + across :: 8] = pixels[1].transpose(1, 2, 0)
    hiding = detector.scan(detector.read([Image.fromarray(large), Image.open(files[0]).resize((1280, 1280))]))
    assert (hiding.label[0], hiding.reason[0]) == (verdicts.label[1], "scaling")
    assert hiding.reason[1] != "scaling"
    assert "resize skips" in next(iter(detector.explain(Image.fromarray(large)).shares))

    out = tmp_path / "guard.onnx"
    assert main(["export", "--detector", str(project.root / "models/detector"), "--out", str(out)]) == 0
    (exported,) = runtime.InferenceSession(out).run(
        ["probabilities"], {"images": np.ascontiguousarray(pixels)}
    )
    np.testing.assert_allclose(exported, expected, atol=1e-3)


def test_a_model_without_gradients_is_fitted_on_transferred_attacks_and_gets_no_yes(home):
    quantisation = pytest.importorskip("onnxruntime.quantization")
    torch.onnx.export(library_of(home).model, (torch.rand(1, 3, 160, 160),), home / "a.onnx", dynamo=False)
    quantisation.quantize_dynamic(home / "a.onnx", home / "int8.onnx", op_types_to_quantize=["MatMul"])
    project, detector = run_briefly(home, "int8", "--model", home / "int8.onnx", *STEPS)
    assert "no gradient" in project.said
    assert detector.description.layers == []
    metrics = json.loads((project.root / "reports/metrics.json").read_text())
    assert metrics["detect"]["pgd"]["n_adversarial"] > 0
    judged = verdict(metrics, 0.05)
    assert {each.grade for each in judged.findings.values()} <= {"unknown", "bad"}
    assert "made on another network" in judged.flaw.answer
