"""Splitting a score among its signals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, logsumexp

from bater.detectors.calibration import Calibration
from bater.detectors.explanation.signals import signal_of
from bater.detectors.regression import Regression

_CLEAN_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Shares:
    """The fields of `Explanation` that have these names."""

    baseline: float
    shares: dict[str, float]
    clean_ranges: dict[str, tuple[float, float]]


def split_scores(
    regression: Regression, features: np.ndarray, baseline: np.ndarray
) -> tuple[float, dict[str, np.ndarray]]:
    """The score of the `baseline` features, and what each signal adds to it in each row of `features`.

    Within a head, a feature adds its weight times its gap from the baseline. Each head counts by the
    logarithmic mean of its odds at both ends, over that of the summed odds, so the shares add up exactly.
    """
    weights, biases = (each.numpy() for each in regression.matrix())
    heads, start = features @ weights + biases, baseline @ weights + biases
    total = _log_logarithmic_mean(logsumexp(heads, axis=1, keepdims=True), logsumexp(start))
    of_features = (features - baseline) * (np.exp(_log_logarithmic_mean(heads, start) - total) @ weights.T)
    signals = np.array([signal_of(name) for name in regression.features])
    of_signals = {name: of_features[:, signals == name].sum(1) for name in dict.fromkeys(signals.tolist())}
    return float(logsumexp(start)), of_signals


def _log_logarithmic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """log((exp(a) - exp(b)) / (a - b)), which neither overflows nor divides by zero."""
    return np.maximum(first, second) + np.log(exprel(-np.abs(first - second)))


@np.errstate(all="ignore")  # a score that is not finite has no shares, and gets NaN
def shares_of(
    regression: Regression,
    features: np.ndarray,
    smoothed: np.ndarray,
    clean: np.ndarray | None,
    calibration: Calibration,
) -> Shares:
    """The shares of one image, against the `clean` images' features if there are any.

    Otherwise they are counted from `smoothed`, the features of the image without its finest detail. A lone
    signal needs neither, since the calibration scores are its clean range.
    """
    start = smoothed if clean is None else clean.mean(0, np.float64)
    rows = features[None] if clean is None else np.vstack([features, clean])
    baseline, each = split_scores(regression, rows, start)
    if clean is None and len(each) == 1:
        ((name, share),), typical = each.items(), float(np.median(calibration.scores))
        baseline, each = typical, {name: np.append(baseline + share, calibration.scores) - typical}
    order = sorted(each, key=lambda name: -each[name][0])
    ranges = {
        name: np.percentile(each[name][1:], _CLEAN_PERCENTILES) for name in order if each[name][1:].size
    }
    return Shares(
        baseline,
        {name: float(each[name][0]) for name in order},
        {name: (float(low), float(high)) for name, (low, high) in ranges.items()},
    )
