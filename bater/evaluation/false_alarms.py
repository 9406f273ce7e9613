"""How often the alarm goes off on benign images, with the error of the calibration set in the interval."""

import math

import numpy as np
from scipy.stats import binom

from bater.detectors.calibration import Calibration
from bater.evaluation.roc import CONFIDENCE, Metrics, rate, rounded


def false_alarm_rate(scores: np.ndarray, calibration: Calibration) -> Metrics:
    """The share of these scores that is flagged, as `fpr`, with `fpr_low` and `fpr_high`.

    Two errors add up: that of these images as a sample, and that of the threshold, which another calibration
    set would put elsewhere. The first is Clopper and Pearson's. The second is the change in the share between
    the calibration scores that bound the threshold's quantile. On each side the two are summed in squares
    (Zou and Donner, 2008), on the arcsine scale, where a share's spread does not depend on its size.
    """
    sampled = rate("fpr", int(calibration.flagged(scores).sum()), len(scores))
    share, low, high = sampled.values()
    if share is None or low is None or high is None:
        return sampled
    count, tail = len(calibration.scores), (1 - CONFIDENCE) / 2
    fewest, most = binom.ppf([tail, 1 - tail], count, calibration.rank / (count + 1)).astype(int)
    # Entry r is the r-th highest calibration score.
    thresholds = np.concatenate([[np.inf], calibration.scores[::-1], [-np.inf]])
    strict, lax = (
        (~(scores <= thresholds[rank]) | ~np.isfinite(scores)).mean() for rank in (fewest, most + 1)
    )
    angle, below, above, stricter, laxer = np.arcsin(np.sqrt([share, low, high, strict, lax]))
    down, up = math.hypot(angle - below, angle - stricter), math.hypot(above - angle, laxer - angle)
    lowest, highest = np.sin(np.clip([angle - down, angle + up], 0, math.pi / 2)) ** 2
    return {"fpr": share, "fpr_low": rounded(lowest), "fpr_high": rounded(highest)}
