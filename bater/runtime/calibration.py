"""Turning a score into a p-value and a flag, by the scores of clean images that nothing was fitted on."""

import hashlib
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.runtime.alarms import EXEMPT
from bater.runtime.arrays import as_floats
from bater.settings import require_resolvable

_MOST_FEATURE_ROWS, _FEWEST_IN_TAIL = 200, 10
# High scores are in excess if there are this many times too many, at this level of significance. The level is
# divided among the places compared, whose tests are much alike, so luck seldom refuses a clean set.
_FAR_MORE = 2
_LEVEL = 0.1


def kept_for_explanations(count: int) -> np.ndarray:
    """Return the positions, evenly spread among `count` clean images, of those whose features are kept."""
    return np.linspace(0, count - 1, min(count, _MOST_FEATURE_ROWS)).round().astype(int)


def first_copies(images: Any, seen: set[bytes]) -> np.ndarray:
    """Return the positions of the images that repeat no earlier one, and add their digests to `seen`."""
    positions = []
    files = getattr(images, "others", None)
    for position, image in enumerate(images if files is None else (file.pixels for file in files)):
        if (digest := hashlib.sha256(as_floats(image).tobytes()).digest()[:8]) not in seen:
            seen.add(digest)
            positions.append(position)
    return np.array(positions, int)


class Calibration:
    """The sorted scores of clean held-out images, and the false positive rate `fpr` to flag at.

    `features` holds the regression's features of some of those images, a row each. Only explanations read it.
    """

    def __init__(self, scores: np.ndarray, fpr: float, features: np.ndarray | None = None) -> None:
        require_resolvable(fpr, len(scores))
        if not np.isfinite(scores).all():
            raise InputError("Some calibration images get a score that is NaN or infinite.")
        self.scores = np.sort(scores)
        self.fpr = float(fpr)
        self.features = features

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Compute (1 + calibration scores as high or higher) / (n + 1). NaN or infinity gets the least."""
        below = np.searchsorted(self.scores, np.where(np.isfinite(scores), scores, np.inf), side="left")
        return (1 + len(self.scores) - below) / (len(self.scores) + 1)

    def flagged(self, scores: np.ndarray) -> np.ndarray:
        """Return whether each score's p-value is at most `fpr`."""
        return self.p_values(scores) <= self.fpr + 1e-12

    @property
    def judged(self) -> np.ndarray:
        """The scores without those of images that were exempt, unless all were."""
        return self.scores if (exempt := self.scores == EXEMPT).all() else self.scores[~exempt]

    def allowance(self, frames: int) -> float:
        """Return what to subtract from the highest score of so many frames, to keep the rate for their file.

        It is Bonferroni's correction for an exponential tail, since too few scores lie that far out to count.
        """
        tail = self.judged[-max(_FEWEST_IN_TAIL, len(self.judged) // 10) :]
        return float((tail - tail[0]).mean() * np.log(frames))

    @property
    def rank(self) -> int:
        """The threshold's place among the scores, counted from the highest."""
        return int(self.fpr * (len(self.scores) + 1) + 1e-9)

    @property
    def threshold(self) -> float:
        """The score above which an image is flagged."""
        return float(self.scores[-self.rank])


def require_no_attacks(old: Calibration, new: Calibration) -> None:
    """Raise an InputError if attacks may be among the new calibration images, since they would then pass.

    Another camera or codec moves all scores, and attacks move some far. So the new scores are shifted and
    scaled until their lower half matches the old one's, and Fisher's exact test compares the upper tails.
    """
    from scipy.stats import hypergeom  # late, since a scan does not need it

    count, known = len(new.scores), len(old.scores)
    (old_low, old_median), (low, median) = (np.quantile(each.judged, [0.1, 0.5]) for each in (old, new))
    spread, old_spread = median - low, old_median - old_low
    aligned = (new.scores - max(median, old_median)) / (spread / old_spread if spread > old_spread > 0 else 1)
    # How many old scores reach the k-th highest new one. Fewer than the first k hardly move the threshold.
    k = np.arange((new.rank + 1) // 2, count // 2 + 1)
    reached = known - np.searchsorted(old.scores - old_median, aligned[-k])
    chance = hypergeom.sf(k - 1, count + known, count, k + reached)
    excess = (chance * len(k) < _LEVEL) & (k / count > _FAR_MORE * reached / known)
    # Where the attacks are the majority, they set the median themselves.
    above = int((new.scores > np.quantile(old.scores, 0.95)).sum())
    if excess.any() or 2 * above > count:
        suspects = above if 2 * above > count else k[np.where(excess, chance, 1).argmin()]
        raise InputError(
            f"{suspects:,} of the {count:,} images score far higher than clean ones do, and may be attacks. "
            "A threshold set on them would let such attacks pass, so nothing was changed. Use images from a "
            "source that you trust. If these are from one, say so with --known-clean, or known_clean=True."
        )
