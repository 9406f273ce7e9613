"""The time to score an image, against the bare forward passes and against a loop over SciPy."""

import time

import numpy as np
import torch
from scipy.stats import wasserstein_distance

import bater
from bater.data.store import ImageTable
from bater.fitting.plan import choose_references
from bater.signals.sampling import Sampler
from benchmarks.timing import in_turns
from benchmarks.variants import changed_settings
from stages import paths

IMAGES, SCIPY_IMAGES, BATCH, ROUNDS = 1024, 4, 128, 15


def scipy_loop(detector: bater.Detector, images: torch.Tensor, blocks: int) -> tuple[np.ndarray, float]:
    """BATer's scores as SciPy computes them from the same reference images, and its seconds per image."""
    regression, train = detector.description.regression, ImageTable(paths.images("train"))
    summaries = [Quantiles(layer, blocks) for layer in regression.layers]
    sampler = Sampler(detector.classifier, summaries, {})
    labels = train.column("label")
    is_reference = choose_references(labels, changed_settings({}).references.per_class)
    sample, scores, spent = sampler(images), [], 0.0
    for image, label in enumerate(sample.predicted.tolist()):
        batches = train.batches(sampler.batch_size, is_reference & (labels == label))
        references = [sampler(torch.tensor(train.pixels(rows)) / 255).summaries for rows in batches]
        start, features = time.process_time(), {}
        for summary in summaries:
            own = sample.summaries[summary.column][image].numpy()
            each = [
                wasserstein_distance(own, row)
                for batch in references
                for row in batch[summary.column].numpy()
            ]
            features[f"{summary.layer}/distance"] = torch.tensor([min(each)])
        spent += time.process_time() - start
        scores.append(float(regression(features)))
    return np.array(scores), spent / len(images)


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    detector = bater.load(paths.DETECTOR, device="cpu")
    clean = ImageTable(paths.images("clean"))
    images = torch.tensor(clean.pixels(next(clean.batches(IMAGES)))) / 255

    def bare() -> object:
        return [member(batch) for batch in images.split(BATCH) for member in detector.classifier.passes]

    times = in_turns({"bare": bare, "scan": lambda: detector.scan(images)}, ROUNDS)
    passes, scan = (each / len(images) for each in times.values())
    print(f"layers {', '.join(detector.description.layers)}")
    print(f"bare passes {passes * 1e6:.0f} us an image, scan {scan * 1e6:.0f} us: {scan / passes:.2f}x")

    if detector.description.method != "bater":  # SciPy has no answer for the other methods' features
        return
    few = images[:SCIPY_IMAGES]
    for name, blocks in {"every value": 0, "the block means": detector.description.sample.blocks}.items():
        scores, loop = scipy_loop(detector, few, blocks)
        gap = abs(scores - detector.scan(few).score).max()
        print(
            f"SciPy on {name}: {loop * 1e6:.0f} us, {loop / scan:.0f}x the scan; scores differ by {gap:.2g}"
        )


if __name__ == "__main__":
    main()
