"""The monitor, against simulated streams and naive counts."""

import csv

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import zoom

import bater
from bater.cli.main import main
from bater.deploy import stream
from bater.deploy.drift import FALSE_WARNINGS, HORIZON, WINDOW, DriftTest
from bater.deploy.duplicates import COLOUR_DISTANCE, RecentHashes, SimHash
from bater.deploy.monitor import Monitor
from bater.deploy.thumbnails import grey_thumbnails
from benchmarks.serving.drift import at_limit
from tests.deploy.serving import png
from tests.detectors.tiny import floats, noise, pictures


@pytest.fixture(scope="module")
def detector(detector_folder):
    return bater.load(detector_folder)


def test_the_warning_is_on_for_a_window_after_a_tail_is_at_its_limit():
    rng = np.random.default_rng(0)
    calibration = rng.normal(size=250)
    scores = rng.normal(np.repeat([0, 1, 0, 0, -1, 0, 0], 300))
    test = DriftTest(calibration, rng)
    found = np.concatenate([test.update(part) for part in np.array_split(scores, 97)])
    expected = sliding_window_view(np.pad(at_limit(calibration, scores), (WINDOW - 1, 0)), WINDOW).any(1)
    assert np.count_nonzero(np.diff(expected)) == 4
    np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("size", [250, 2000])
def test_clean_streams_that_share_a_calibration_set_rarely_warn(size):
    rng = np.random.default_rng(size)
    warned = [at_limit(rng.random(size), rng.random(HORIZON)).any() for _ in range(3000)]
    assert 0 < np.mean(warned) <= FALSE_WARNINGS


def test_equal_scores_are_no_drift_and_nan_is():
    rng = np.random.default_rng(0)
    test = DriftTest(rng.integers(0, 2, 500).astype(np.float32), rng)
    assert not test.update(rng.integers(0, 2, 2000).astype(np.float32)).any()
    assert test.update(np.full(40, np.nan))[-1]


def test_a_fifth_of_odd_images_warns_within_a_window(detector):
    images = pictures(600)
    images[400::5] = noise(40)
    monitor = Monitor(detector)
    alerts = monitor.observe(images, detector.scan(images))
    assert 400 < monitor.first_drift == alerts.drifting.argmax() + 1 <= 600
    assert (monitor.drift_warnings, monitor.near_duplicates, monitor.images) == (1, 0, 600)


def test_noise_moves_a_hash_little_and_another_image_or_salt_moves_it_far():
    rng = np.random.default_rng(0)
    images = zoom(rng.random((20, 3, 16, 16), np.float32), (1, 1, 6, 6), order=1)
    noisy = images + 0.05 * rng.choice([-1, 1], (20, 3, 1, 96))
    own = SimHash(b"salt")(images)

    def distances(others):
        return np.unpackbits((own ^ others).view(np.uint8), 1).mean(1)

    assert distances(SimHash(b"salt")(noisy)).max() < COLOUR_DISTANCE
    assert distances(np.roll(own, 1, 0)).min() > COLOUR_DISTANCE
    assert distances(SimHash(b"pepper")(images)).mean() == pytest.approx(0.5, abs=0.02)


def test_the_ring_gives_the_second_nearest_of_the_last_few():
    bits = np.random.default_rng(0).integers(0, 2, (40, 512), np.uint8)
    recent = RecentHashes(7)
    for place, row in enumerate(bits):
        distances = sorted((bits[max(0, place - 7) : place] != row).mean(1))
        assert recent.add(np.packbits(row).view(np.uint64)) == [*distances, np.inf, np.inf][1]


@pytest.mark.parametrize("batches", [1, 3, 8])
def test_the_third_copy_is_a_near_duplicate_in_any_batches(detector, batches):
    images, monitor = pictures(4)[[0, 1, 0, 2, 0, 1, 3]], Monitor(detector)
    images[4, 0, 0, 0] ^= 1
    alerts = [monitor.observe(part, detector.scan(part)) for part in np.array_split(images, batches)]
    assert np.flatnonzero(np.concatenate([each.near_duplicate for each in alerts])).tolist() == [4]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
def test_tensors_are_observed_as_arrays_are(detector, dtype):
    images = pictures(3)[[0, 0, 1, 0, 2]]
    tensor = torch.from_numpy(images) if dtype == torch.uint8 else floats(images).to(dtype).requires_grad_()
    alerts = Monitor(detector).observe(tensor, detector.scan(tensor))
    assert alerts.near_duplicate.tolist() == [False, False, False, True, False]


def test_floats_outside_the_unit_range_are_refused(detector):
    with pytest.raises(bater.InputError, match="look like 0-255"):
        Monitor(detector).observe(255 * floats(pictures(2)), detector.scan(pictures(2)))


@pytest.mark.parametrize("size", [(28, 28), (32, 32), (7, 45), (224, 161)])
def test_thumbnails_are_those_of_adaptive_average_pooling(size):
    images = torch.rand(2, 3, *size)
    expected = torch.nn.functional.adaptive_avg_pool2d(images.mean(1), (32, 16))
    np.testing.assert_allclose(grey_thumbnails(images.numpy(), 32, 16), expected, atol=1e-6)


def test_images_and_verdicts_must_match(detector):
    with pytest.raises(bater.InputError, match="3 images and 2 verdicts"):
        Monitor(detector).observe(pictures(3), detector.scan(pictures(2)))


def test_scan_monitors_only_on_request(detector_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stream, "_MOST_IMAGES", 4)
    files = [b"junk", *map(png, pictures(3)[[0, 0, 1, 2, 0]]), *map(png, noise(40))]
    for number, content in enumerate(files):
        (tmp_path / f"{number:02}.png").write_bytes(content)
    out = tmp_path / "out.csv"
    command = ["scan", str(tmp_path), "--detector", str(detector_folder), "--out", str(out)]
    for options, expected in [([], []), (["--monitor"], [5])]:
        assert main([*command, *options]) == 3
        rows = csv.DictReader(out.read_text().splitlines())
        assert [number for number, row in enumerate(rows) if row["warning"]] == expected
        assert ("Near duplicates: 1." in capsys.readouterr().err) == bool(options)
