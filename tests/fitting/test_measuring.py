import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy.stats import wasserstein_distance
from sklearn.decomposition import PCA

from bater.core.errors import InputError
from bater.data.store import ImageInfo, ImageTable, pixel_column, write_images
from bater.fitting.measuring import write_features, write_samples
from bater.fitting.plan import Plan, choose_references, fit_projections
from bater.fitting.samples import SampleTable
from bater.models.model import CLASSIFIER, Model
from bater.settings import ModelSettings, SampleSettings
from bater.signals import signal_class
from bater.signals.recipes import require_detectors
from bater.signals.sampling import Sampler
from bater.signals.signal import Options
from bater.training.start import build_classifier, initial_network
from tests.signals.measure import signals_of

CPU = torch.device("cpu")
INFO = ImageInfo("noise", ["a", "b", "c"], (1, 16, 16))
PIXELS = np.random.default_rng(0).integers(0, 256, (30, *INFO.shape), np.uint8)
LAYERS = {"conv1": 1, "pool2": 6, "logits": 10}  # with the number of modules up to each


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    settings = ModelSettings(width=0.2, initial_log_std=-3.0)
    network = initial_network(build_classifier(settings, INFO.classes, INFO.shape), settings, None)
    with torch.no_grad():  # so that the noise images do not all get one class
        network.classifier.body.logits.weight *= 50
        model = Model.draw(network, 3, seed=0)
        for member in model.passes:
            member.body.logits.bias -= member(torch.tensor(PIXELS) / 255).mean(0)
    return model


@pytest.fixture
def images(tmp_path):
    rows = {
        "source": range(30),
        "side": ["train"] * 30,
        "label": np.arange(30) % 3,
        "pixels": pixel_column(PIXELS),
    }
    write_images(tmp_path / "images.parquet", [pa.table(rows)], INFO)
    return ImageTable(tmp_path / "images.parquet")


def naive_outputs(model, layer):
    """The layer's outputs, as images x passes x values."""
    passes = [member.body[: LAYERS[layer]](torch.tensor(PIXELS) / 255).flatten(1) for member in model.passes]
    return torch.stack(passes, 1).numpy()


def test_pandas_reads_the_declared_summaries_as_typed_arrays(model, images, tmp_path):
    plan, settings = Plan({"wasserstein": ["conv1"]}, [], {}), SampleSettings(blocks=0, keep_raw=True)
    write_samples({CLASSIFIER: model}, plan, {}, settings, images, tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    outputs = naive_outputs(model, "conv1").reshape(30, -1)
    assert [column for column in table if "/" in column] == ["conv1/quantiles", "conv1/raw"]
    assert table["conv1/raw"][0].dtype == np.float32
    np.testing.assert_allclose(np.stack(table["conv1/raw"]), outputs, atol=1e-5)
    np.testing.assert_allclose(np.stack(table["conv1/quantiles"]), np.sort(outputs), atol=1e-5)
    probabilities = torch.tensor(naive_outputs(model, "logits")).softmax(2).mean(1)
    np.testing.assert_array_equal(table["predicted"], probabilities.argmax(1))
    np.testing.assert_allclose(table["confidence"], probabilities.amax(1), atol=1e-5)


def test_the_feature_table_is_the_papers_loop_over_scipy(model, images, tmp_path):
    plan, settings = Plan({"wasserstein": list(LAYERS)}, [], {}), SampleSettings(blocks=0)
    tables = []
    for name, keep in {"references": choose_references(images.column("label"), 4), "sample": None}.items():
        write_samples({CLASSIFIER: model}, plan, {}, settings, images, tmp_path / name, keep)
        tables.append(SampleTable(tmp_path / name))
    write_features(plan.signals, plan, Options(), *tables, CPU, tmp_path / "out.parquet")

    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["predicted"].nunique() == 3
    for layer in LAYERS:
        outputs = naive_outputs(model, layer).reshape(30, -1)
        expected = [
            min(wasserstein_distance(outputs[image], reference) for reference in outputs[predicted:12:3])
            for image, predicted in enumerate(table["predicted"])
        ]
        np.testing.assert_allclose(table[f"{layer}/distance"], expected, atol=1e-5)


def test_pca_is_scikit_learns(model, images):
    projections = fit_projections(model, images, Plan({"wasserstein": ["pool2"]}, [], {}), 4, 2, seed=0)
    outputs = naive_outputs(model, "pool2")
    pca = PCA(2).fit(outputs.mean(1))
    signs = np.sign((pca.components_.T * projections["pool2/axes"].numpy()).sum(0))
    expected = (pca.transform(outputs.reshape(90, -1)) * signs).reshape(30, 6)
    signals = signals_of("bater", ["pool2"], options=Options(blocks=0)).values()
    sample = Sampler({CLASSIFIER: model}, signals, projections)(torch.tensor(PIXELS) / 255)
    np.testing.assert_allclose(sample.summaries["pool2/quantiles"], np.sort(expected), atol=1e-4)


def test_a_small_class_gives_all_its_images_as_references():
    assert choose_references(np.array([0, 0, 1, 0, 0]), 2).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("name", ["batr", "__init__", "os", ".folder"])
def test_an_unknown_detector_is_named(name):
    with pytest.raises(InputError, match=r"detector\.name is .*It takes bater"):
        require_detectors([name], "detector.name")
    with pytest.raises(InputError, match=r"detector\.signals is .*It takes .*wasserstein"):
        signal_class(name)
