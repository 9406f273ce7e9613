"""A detector within a host program, which has its own forks, threads, modes and layouts."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import bater
from bater.signals import signal_names, transforms
from tests.detectors.any_recipe import detector_of
from tests.detectors.tiny import Own, floats, pictures

FORKING_HOST = """
import multiprocessing, os, signal, sys, threading
import torch, bater

torch.set_num_threads(2)
detector = bater.load(sys.argv[1], device="cpu")
images = torch.rand(64, *detector.shape)
expected = detector.scan(images).score

def same(detector):
    signal.alarm(120)
    return (detector.scan(images).score == expected).all() and torch.get_num_threads() == 2

def with_gradient():
    signal.alarm(120)
    detector.score(images.requires_grad_()).sum().backward()
    return images.grad.any()

def forked(work):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not work()))
    child.start()
    child.join()
    return child.exitcode == 0

def beside_a_busy_thread():
    busy = threading.Thread(target=lambda: [detector.scan(images) for _ in range(3)])
    busy.start()
    return forked(lambda: same(detector)), busy.join()

assert forked(lambda: same(detector))
assert forked(lambda: same(bater.load(sys.argv[1], device="cpu")))
assert forked(with_gradient)
assert beside_a_busy_thread()[0]
assert same(detector)
"""


@pytest.mark.slow
def test_a_forked_child_scans_with_all_its_threads(detector_folder):
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-c", FORKING_HOST, detector_folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    transforms._shrink_matrix.cache_clear()
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "float64": lambda: default_dtype(torch.float64),
    "float16": lambda: default_dtype(torch.float16),
    "bfloat16": lambda: default_dtype(torch.bfloat16),
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference": torch.inference_mode,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("custom", [False, True])
def test_the_hosts_mode_changes_no_score(mode, custom, detector_folder, custom_detector_folder, tmp_path):
    folder, images = custom_detector_folder if custom else detector_folder, pictures(6)
    expected = bater.load(folder, Own() if custom else None).scan(images)
    with MODES[mode]():
        detector = bater.load(folder, Own() if custom else None)
        np.testing.assert_array_equal(detector.scan(images).score, expected.score, strict=True)
        assert detector.scan(images[:0]).score.dtype == np.float32
        detector.save(tmp_path / "again")
    assert torch.autograd.grad(detector.score(pixels := floats(images).requires_grad_()).sum(), pixels)[
        0
    ].any()
    again = bater.load(tmp_path / "again", Own() if custom else None)
    np.testing.assert_array_equal(again.scan(images).score, expected.score)


def test_a_detector_loads_under_another_default_device(detector_folder):
    with torch.device("meta"):
        detector = bater.load(detector_folder, device="cpu")
    expected = bater.load(detector_folder, device="cpu").scan(pictures(3)).score
    np.testing.assert_array_equal(detector.scan(pictures(3)).score, expected)


@pytest.mark.parametrize(
    "name", ["photo", *(name for name in signal_names() if name not in ("second_network", "witness"))]
)
def test_no_signal_depends_on_the_default_dtype(name, tmp_path):
    detector_of(name).save(tmp_path / "saved")
    expected = bater.load(tmp_path / "saved").scan(pictures(3)).score
    with default_dtype(torch.float64):
        found = bater.load(tmp_path / "saved").scan(pictures(3)).score
    np.testing.assert_array_equal(found, expected, strict=True)


def test_threads_that_share_a_detector_get_their_own_scores(detector_folder):
    detector, batches = bater.load(detector_folder), [pictures(4, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = [verdicts.score for verdicts in pool.map(detector.scan, batches)]
    np.testing.assert_array_equal(found, [detector.scan(batch).score for batch in batches])


class Viewing(Own):
    def forward(self, images):
        images.view(len(images), -1)
        return self.logits(self.relu(self.norm(self.conv1(images))).view(len(images), -1))


LAYOUTS = {
    "from NHWC": lambda images: images.flatten().view(len(images), 16, 16, 1).permute(0, 3, 1, 2),
    "transposed": lambda images: images.transpose(2, 3).contiguous().transpose(2, 3),
    "every other": lambda images: images.repeat_interleave(2, 3)[..., ::2],
    "batch last": lambda images: images.permute(1, 2, 3, 0).contiguous().permute(3, 0, 1, 2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_strides_of_the_input_change_nothing(layout, custom_detector_folder):
    detector = bater.load(custom_detector_folder, Viewing())
    for images in (torch.from_numpy(pictures(4)), floats(pictures(4))):
        strided = LAYOUTS[layout](images)
        assert (torch.equal(strided, images), strided.stride() == images.stride()) == (True, False)
        for given in (strided, strided.numpy()):
            np.testing.assert_array_equal(detector.scan(given).score, detector.scan(images).score)
    assert torch.equal(detector.classifier(strided), detector.classifier(images))
