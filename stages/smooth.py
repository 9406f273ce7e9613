"""Calibrate and save a detector that answers by the votes of noisy copies of an image."""

import numpy as np

from bater.core.seeds import step_seed
from bater.core.text import number
from bater.data.store import CALIBRATION, ImageTable
from bater.detectors.smoothed import smoothed_detector
from bater.models.model import Model
from bater.runtime.description import Smoothing
from bater.settings import Settings
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def smooth(settings: Settings, noise: str) -> None:
    ensemble = Model.draw(trained_network(settings), settings.sample.passes, settings.seed)
    clean = ImageTable(paths.images("clean"))
    pixels = np.concatenate([clean.pixels(rows) for rows in clean.batches(256, clean.first(CALIBRATION))])
    smoothing = Smoothing(noise=number(noise), votes=settings.certify.votes)
    seed = step_seed(settings.seed, "smooth")
    smoothed_detector(ensemble, smoothing, pixels, settings.detector.fpr, seed).save(paths.smoothed(noise))
    print(f"Saved the smoothed detector in {paths.smoothed(noise)}.")


if __name__ == "__main__":
    run(smooth)
