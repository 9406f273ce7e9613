"""A seed for PyTorch, and a tiny real detector for the tests that need one."""

import gc
import sys

import pytest

# Searching the imported libraries' lasting objects for garbage would take a good part of the run.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def _seed():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def detector_folder(tmp_path_factory):
    """A saved Bayesian LeNet for `tests.detectors.tiny.pictures`. Copy it before changing it."""
    from tests.detectors.tiny import build_detector  # here, so that other tests need not load PyTorch

    folder = tmp_path_factory.mktemp("tiny") / "detector"
    build_detector().save(folder)
    return folder


@pytest.fixture(scope="session")
def custom_detector_folder(tmp_path_factory):
    """The same for `tests.detectors.tiny.Own`, in unchanged mode."""
    from tests.detectors.tiny import build_detector

    folder = tmp_path_factory.mktemp("tiny") / "custom"
    build_detector("unchanged", custom=True).save(folder)
    return folder
