"""Scoring the user's clean images for a new threshold, and warning if they seem unsuitable."""

import hashlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc
from scipy.stats import betabinom

from bater.core.errors import InputError
from bater.deploy.stream import Batch
from bater.deploy.tally import Unreadable
from bater.detectors.calibration import Calibration, kept_for_explanations
from bater.detectors.deployed import Detector

# "Far more than the rate" is this many times as much, and less likely than _CHANCE by luck.
_FAR_MORE = 2
_CHANCE = 1e-3


@dataclass(frozen=True)
class CleanScores:
    """The scores of the user's clean images, the features of some, and how many repeat an earlier one."""

    scores: np.ndarray
    features: np.ndarray
    duplicates: int

    def warnings(self, old: Calibration, new: Calibration) -> list[str]:
        """Warnings of duplicates, and of scores far above or below those that set the old threshold."""
        found = []
        count, flagged = len(self.scores), int(old.flagged(self.scores).sum())
        if self.duplicates:
            found.append(
                f"{self.duplicates:,} of the {count:,} images are exact duplicates of others. "
                "The false-alarm rate holds only for independent images."
            )
        if flagged > _FAR_MORE * old.fpr * count and bdtrc(flagged - 1, count, old.fpr) < _CHANCE:
            found.append(
                f"the old threshold flags {flagged / count:.1%} of these images, far more than its rate of "
                f"{old.fpr * 100:g}%. They differ from the images that set it, or they may not be clean. "
                "Attacks among them would teach the detector to let attacks pass."
            )
        # The new threshold is one of these scores, so it varies by luck too.
        known, alarms = len(old.scores), int(new.flagged(old.scores).sum())
        chance = betabinom.sf(alarms - 1, known, new.rank, count + 1 - new.rank)
        if alarms > _FAR_MORE * new.fpr * known and chance < _CHANCE:
            found.append(
                f"the new threshold flags {alarms / known:.1%} of the clean images that set the old one. "
                "If these are training images, which score too low, most of its alarms will be false."
            )
        return found


def score_clean(detector: Detector, batches: Iterable[Batch], total: int) -> CleanScores:
    """Score the `total` images and count duplicates, keeping only a score and a digest of most.

    Raises InputError, naming the inputs, if any cannot be read.
    """
    scores, digests, unreadable = array("f"), bytearray(), Unreadable()
    kept, features = kept_for_explanations(total), [detector.features(np.empty((0, *detector.shape)))]
    for batch in batches:
        for source, error in zip(batch.sources, batch.errors, strict=True):
            if error is not None:
                unreadable.add(source, error)
        if not unreadable.count:  # after one, reading goes on only to name the others
            places = len(scores) + np.arange(len(batch.images))
            features.append(detector.features(batch.images[np.isin(places, kept)]))
            scores.extend(detector.scan(batch.images).score)
            digests += b"".join(hashlib.sha256(image.tobytes()).digest()[:8] for image in batch.images)
    if unreadable.count:
        raise InputError(f"Nothing was written, because these inputs cannot be read:\n{unreadable}")
    distinct = len(np.unique(np.frombuffer(digests, np.uint64)))
    return CleanScores(np.array(scores, np.float32), np.concatenate(features), len(scores) - distinct)
