"""Recalibration of a detector on a stream of the user's clean images."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import betabinom

from bater.core.errors import InputError
from bater.deploy.inputs import find_files
from bater.deploy.stream import Batch, Unreadable, read_batches
from bater.runtime.calibration import Calibration, first_copies, kept_for_explanations
from bater.runtime.guard import Guard
from bater.settings import require_resolvable

# "Far more than the rate" is this many times as much, and less likely than _CHANCE by luck.
_FAR_MORE = 2
_CHANCE = 1e-3


def recalibrate(
    detector: Guard, batches: Iterable[Batch], total: int, fpr: float, known_clean: bool
) -> list[str]:
    """Set the detector's threshold from `total` clean images in batches, and return warnings about them.

    It is `Detector.recalibrate` in bounded memory. If any input cannot be read, an InputError names it.
    """
    scores, kept, features = array("f"), kept_for_explanations(total), []
    for images in _distinct(batches, fpr, "--fpr"):
        features.append(detector.features(images[np.isin(len(scores) + np.arange(len(images)), kept)]))
        scores.extend(detector.scan(images).score)
    count = len(scores)
    old, new = detector.calibration, Calibration(np.array(scores, np.float32), fpr, np.concatenate(features))
    detector.replace_calibration(new, known_clean)

    warnings = []
    if repeats := total - count:
        warnings.append(f"{repeats:,} of the {total:,} images are exact duplicates, and were left out.")
    # The new threshold is one of these scores, so it varies by luck too.
    known, alarms = len(old.scores), int(new.flagged(old.scores).sum())
    chance = betabinom.sf(alarms - 1, known, new.rank, count + 1 - new.rank)
    if alarms > _FAR_MORE * fpr * known and chance < _CHANCE:
        warnings.append(
            f"the new threshold flags {alarms / known:.1%} of the clean images that set the old one. "
            "If these are training images, which score too low, most of its alarms will be false."
        )
    if detector.description.smoothing is not None and new.threshold > old.threshold:
        warnings.append("fewer votes now pass, so the certified radii no longer hold.")
    return warnings


def distinct_images(paths: Sequence[Path], detector: Guard) -> Iterator[np.ndarray]:
    """Yield the distinct images under the paths in batches. They must suffice for the detector's rate."""
    return _distinct(read_batches(find_files(paths), detector), detector.fpr, "detector.fpr")


def _distinct(batches: Iterable[Batch], fpr: float, name: str) -> Iterator[np.ndarray]:
    unreadable, seen = Unreadable(), set[bytes]()
    for batch in unreadable.until_first(batches):
        yield batch.images[first_copies(batch.images, seen)]
    if unreadable.count:
        raise InputError(f"Nothing was written, because these inputs cannot be read:\n{unreadable}")
    require_resolvable(fpr, len(seen), name)
