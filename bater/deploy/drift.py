"""A statistical test of whether recent scores still follow the distribution of the calibration scores.

It counts the window's p-values in each of a few tails, and warns when a count reaches its limit. All p-values
share one calibration set, so a tail's true probability is not its nominal one: it is a Beta variable, and the
limits average over it. They hold for any distribution of scores.
"""

from bisect import bisect_left
from collections import deque
from functools import cache

import numpy as np
from scipy.stats import beta, binom

WINDOW = 200
# At most this share of clean streams of HORIZON images get a warning.
FALSE_WARNINGS = 0.01
HORIZON = 10_000
# Each is tested at both ends: scores that are too low are a shift as well.
_TAILS = (0.01, 0.05, 0.15, 0.5)
_QUADRATURE_CELLS = 1000


class DriftTest:
    """The drift test over a sliding window of scores. `drifting` ends after WINDOW scores within limits."""

    def __init__(self, calibration_scores: np.ndarray, rng: np.random.Generator) -> None:
        self._rng = rng
        self._calibration = np.sort(self._break_ties(calibration_scores))
        self._ranks, self._limits = tail_limits(len(calibration_scores))
        self._window: deque[np.ndarray] = deque()
        self._counts = np.zeros((2, len(self._ranks)), np.int64)
        self._since_limit = WINDOW

    @property
    def drifting(self) -> bool:
        return self._since_limit < WINDOW

    @property
    def level(self) -> float:
        """The highest ratio of a tail's count to its limit. A warning starts at 1."""
        return float((self._counts / self._limits).max())

    def update(self, scores: np.ndarray) -> np.ndarray:
        """Add scores in their order of arrival, and return `drifting` as it was after each."""
        below = np.searchsorted(self._calibration, self._break_ties(scores))
        in_tails = np.stack([len(self._calibration) - below, below], 1)[..., None] < self._ranks
        drifting = np.zeros(len(scores), bool)
        for place, tails in enumerate(in_tails):
            self._window.append(tails.copy())  # a view would keep its whole batch in memory
            self._counts += tails
            if len(self._window) > WINDOW:
                self._counts -= self._window.popleft()
            self._since_limit = 0 if (self._counts >= self._limits).any() else self._since_limit + 1
            drifting[place] = self.drifting
        return drifting

    def _break_ties(self, scores: np.ndarray) -> np.ndarray:
        """Add a random imaginary part, by which NumPy orders equal scores. NaN becomes the highest score."""
        return np.where(np.isfinite(scores), scores, np.inf) + 1j * self._rng.random(len(scores))


@cache
def tail_limits(calibration_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each tail's size as a rank among the calibration scores, and the count at which it warns."""
    ranks = sorted({max(1, round(tail * (calibration_size + 1))) for tail in _TAILS})
    allowed = FALSE_WARNINGS / (2 * len(ranks))

    def limit(rank: int) -> int:
        # The chance falls as the count rises, and is nil for a count that no window can hold.
        return bisect_left(
            range(WINDOW + 1), True, key=lambda count: _chance(count, rank, calibration_size) <= allowed
        )

    return np.array(ranks), np.array([limit(rank) for rank in ranks])


def _chance(count: int, rank: int, calibration_size: int) -> float:
    """Return an upper bound on the chance that some window of a clean stream has `count` scores in a tail.

    Given the tail's probability, either the first window has that many, or a later one rises to it: its new
    score is in the tail, the one that left was not, and `count` - 1 of the others are.
    """
    survival = np.geomspace(1e-8, 1, _QUADRATURE_CELLS + 1)[:-1]
    inside = beta.isf(survival, rank, calibration_size + 1 - rank)
    rises = inside * (1 - inside) * binom.pmf(count - 1, WINDOW - 1, inside)
    given = np.minimum(1, binom.sf(count - 1, WINDOW, inside) + (HORIZON - WINDOW) * rises)
    # Each cell is taken at its highest probability, which errs on the safe side.
    return float(survival[0] + given @ np.diff(survival, append=1))
