"""The time to score an image, against the bare forward passes and against a loop over SciPy."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy.stats import wasserstein_distance

import bater
from bater.activations.sampler import Sampler
from bater.activations.store import SampleTable
from bater.data.store import ImageTable
from bater.detectors.methods.bater import Bater
from bater.tensors import read_tensors
from stages import paths

IMAGES, SCIPY_IMAGES, BATCH, ROUNDS = 1024, 8, 128, 15


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@torch.no_grad()
def main() -> None:
    detector = bater.load(paths.DETECTOR, device="cpu")
    regression = detector.description.regression
    clean = ImageTable(paths.images("clean"))
    images = torch.tensor(clean.pixels(next(clean.batches(IMAGES)))) / 255
    summaries = Bater.summaries(regression.layers, detector.description.sample)
    sampler = Sampler(detector.classifier, summaries, read_tensors(paths.PROJECTIONS))
    references = SampleTable(paths.REFERENCES).references([s.column for s in summaries], torch.device("cpu"))
    by_class = {s.layer: [rows.numpy() for rows in references.by_class(s.column)] for s in summaries}

    def bare() -> object:
        return [member(batch) for batch in images.split(BATCH) for member in detector.classifier.passes]

    def scipy_loop() -> np.ndarray:
        """It gets the short form too. On every value of a layer it would be far slower."""
        sample = sampler(images[:SCIPY_IMAGES])
        features = {
            f"{summary.layer}/distance": torch.tensor(
                [
                    min(
                        wasserstein_distance(values, reference)
                        for reference in by_class[summary.layer][label]
                    )
                    for values, label in zip(
                        sample.summaries[summary.column].numpy(), sample.predicted, strict=True
                    )
                ]
            )
            for summary in summaries
        }
        return regression(features).numpy()

    np.testing.assert_allclose(scipy_loop(), detector.scan(images[:SCIPY_IMAGES]).score, rtol=1e-3, atol=1e-3)
    # In turns, so that a busy moment slows all three alike.
    rounds = [
        (
            seconds(bare) / len(images),
            seconds(lambda: detector.scan(images)) / len(images),
            seconds(scipy_loop) / SCIPY_IMAGES,
        )
        for _ in range(ROUNDS)
    ]
    passes, scan, loop = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"layers {', '.join(regression.layers)}; {torch.get_num_threads()} threads; microseconds an image:")
    print(f"bare passes {passes * 1e6:.0f}, scan {scan * 1e6:.0f}, SciPy loop {loop * 1e6:.0f}")
    print(f"scan takes {scan / passes:.2f}x the bare passes, and is {loop / scan:.0f}x as fast as the loop")


if __name__ == "__main__":
    main()
