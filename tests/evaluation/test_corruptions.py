from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bater
from bater.data.corruptions import rotate
from bater.data.originals import network_inputs
from bater.data.store import EVALUATION, FIT
from bater.evaluation import corrupted_scans
from bater.evaluation.corrupted_scans import MEASURED, corrupted_copies, corruption_metrics, corruption_table
from bater.runtime.calibration import Calibration
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import pictures


def copies(pixels, noise=0.0):
    return {name: np.stack(each) for name, each in corrupted_copies(pixels, noise, np.random.default_rng(0))}


def test_noise_has_the_full_size_and_brightness_is_clipped():
    changed = copies(np.repeat(np.uint8([100, 250]), 64).reshape(2, 1, 8, 8), 20 / 255)
    values = {name: [set(image.flat) for image in images] for name, images in changed.items()}
    assert values["noise"] == [{80, 120}, {230, 255}]
    assert values["darker"][0] == {85}
    assert values["brighter"] == [{115}, {255}]
    assert values["gamma"][0] == {round(255 * (100 / 255) ** 1.25)}


def test_a_quarter_turn_is_numpys():
    image = np.random.default_rng(0).integers(0, 256, (3, 6, 6), np.uint8)
    np.testing.assert_array_equal(rotate(image, 90, None), np.rot90(image, axes=(1, 2)))


def test_blur_is_gaussian_and_stays_in_its_image_and_channel():
    pixels, expected = np.zeros((2, 2, 3, 9, 7), np.uint8)
    pixels[0, 1, 4, 3] = 255
    kernel = np.exp(-(np.arange(-2, 3) ** 2) / (2 * 0.5**2))
    expected[0, 1, 2:7, 1:6] = (255 * np.outer(kernel, kernel) / kernel.sum() ** 2).round()
    np.testing.assert_array_equal(copies(pixels)["blur"], expected)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_jpeg_is_what_a_saved_file_gives(mode):
    picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (12, 20, 3), np.uint8)).convert(mode)
    picture.save(file := BytesIO(), "JPEG", quality=75)
    before, after = (np.stack([np.asarray(band) for band in p.split()]) for p in (picture, Image.open(file)))
    np.testing.assert_array_equal(copies(before[None])["jpeg"][0], after)


@pytest.mark.parametrize(("images", "sources"), [(2, [1, 3]), (9, [1, 3, 5, 7])])
def test_the_table_holds_the_verdicts_on_the_first_evaluation_images(
    images, sources, detector_folder, tmp_path, monkeypatch
):
    detector, pixels = bater.load(detector_folder), pictures(8)
    clean = tiny_table(tmp_path / "clean", pixels, np.arange(8) % 3, [FIT, EVALUATION] * 4)
    monkeypatch.setattr(corrupted_scans, "_MOST_IMAGES", images)
    table = corruption_table(detector, clean, 0.003, True, 0)
    assert list(table.columns) == ["change", "source", "label", "predicted", "score", "flagged"]
    assert table["change"].unique().tolist() == ["noise", *MEASURED]
    # The budget holds no whole step, so the noise is none.
    for change, changed in {**copies(pixels[sources]), "noise": pixels[sources]}.items():
        rows = table[table["change"] == change]
        assert rows["source"].tolist() == sources
        if change == "mild_noise":  # its draws are the table's own
            continue
        np.testing.assert_allclose(
            rows["score"], detector.scan(network_inputs(changed, clean.info)).score, atol=1e-4
        )


def test_metrics_count_alarms_and_correct_labels_for_each_corruption():
    table = pd.DataFrame(
        {
            "change": ["jpeg", "blur"] * 4,
            "label": 1,
            "predicted": [1, 1, 1, 0, 1, 0, 0, 0],
            "score": [-1.0, 2.0] * 3 + [-1.0] * 2,
        }
    )
    measured = corruption_metrics(table, Calibration(np.linspace(0, 1, 999), 0.05), ["blur"])
    assert measured["jpeg"] == pytest.approx(
        {"fpr": 0, "fpr_low": 0, "fpr_high": 1 - 0.025**0.25, "accuracy": 0.75, "fitted": 0}, abs=1e-6
    )
    assert [measured["blur"][key] for key in ("fpr", "accuracy", "fitted")] == [0.75, 0.25, 1]
