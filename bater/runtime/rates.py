"""AUCs, detection rates and false-alarm rates, with their intervals."""

import math

import numpy as np
from scipy.special import betaincinv
from scipy.stats import binom

from bater.runtime.calibration import Calibration

FPR_PERCENTS = (1, 5, 10)
DETECTION_METRICS = ("auc", *(f"tpr_at_{percent}" for percent in FPR_PERCENTS))
CONFIDENCE = 0.95
_RESAMPLES_AT_ONCE = 100

Metrics = dict[str, float | int | None]


def weighted_metrics(
    clean: np.ndarray, attacked: np.ndarray, clean_weights: np.ndarray, attacked_weights: np.ndarray
) -> np.ndarray:
    """Compute the AUC and the detection rates for each row of image weights, as rows x DETECTION_METRICS.

    An attacked image is detected at a false-alarm rate if at most that share of the clean images scores
    as high. In the AUC a tie counts half.
    """
    order = np.argsort(clean)
    below = np.pad(clean_weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    below /= below[:, -1:]
    lower, lower_or_tied = (
        below[:, np.searchsorted(clean[order], attacked, edge)] for edge in ("left", "right")
    )
    shares = attacked_weights / attacked_weights.sum(1, keepdims=True)
    outcomes = [
        (lower + lower_or_tied) / 2,
        *(1 - lower <= percent / 100 + 1e-12 for percent in FPR_PERCENTS),
    ]
    return np.stack([(shares * outcome).sum(1) for outcome in outcomes], 1)


def detection_metrics(
    clean: np.ndarray,
    attacked: np.ndarray,
    sources: np.ndarray,
    resamples: int,
    rng: np.random.Generator,
    copies: float = 1.0,
) -> Metrics:
    """Compute the AUC and the detection rates, each with the `_low` and `_high` ends of its 95% interval.

    `sources[i]` is the index in `clean` of the source of attacked image i. An index past the end of `clean`
    stands for a source that is not among them. `copies` is the mean number of attacked images of a source.

    A Bayesian bootstrap gives each source image a random weight, which its attacked copy shares. A plain
    bootstrap of twenty successes in twenty would claim certainty, so each bound adds one imagined clean
    and one imagined attacked image at the worst, or the best, score. For a plain rate that gives the
    Clopper-Pearson interval.
    """
    if not len(attacked):
        return {f"{name}{end}": None for name in DETECTION_METRICS for end in ("", "_low", "_high")}
    # A score that is not a number raises the alarm, so it ranks highest.
    clean, attacked = (
        np.nan_to_num(scores, nan=float(np.finfo(np.float32).max)) for scores in (clean, attacked)
    )
    point = weighted_metrics(clean, attacked, np.ones((1, len(clean))), np.ones((1, len(attacked))))[0]
    # The weights' columns: the clean images, the imagined one, the absent sources, the imagined attack.
    absent = max(int(np.max(sources)) + 1 - len(clean), 0)
    columns = [*(source + (source >= len(clean)) for source in sources), -1]
    worst, best = [], []
    for start in range(0, resamples, _RESAMPLES_AT_ONCE):
        weights = rng.exponential(size=(min(_RESAMPLES_AT_ONCE, resamples - start), len(clean) + absent + 2))
        both = weights[:, : len(clean) + 1], weights[:, columns]
        both[1][:, -1] *= copies  # the imagined attack weighs as much as a real source
        worst.append(weighted_metrics(np.append(clean, np.inf), np.append(attacked, -np.inf), *both))
        best.append(weighted_metrics(np.append(clean, -np.inf), np.append(attacked, np.inf), *both))
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(np.concatenate(worst), tail, 0), np.quantile(np.concatenate(best), 1 - tail, 0)
    return {
        f"{name}{end}": rounded(values[i])
        for i, name in enumerate(DETECTION_METRICS)
        for end, values in (("", point), ("_low", low), ("_high", high))
    }


def rate(name: str, hits: int, count: int) -> Metrics:
    """Return hits / count under the key `name`, and its Clopper-Pearson interval under `_low` and `_high`."""
    if not count:
        return dict.fromkeys([name, f"{name}_low", f"{name}_high"])
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(hits, count - hits + 1, tail) if hits else 0.0
    high = betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1.0
    return {name: rounded(hits / count), f"{name}_low": rounded(low), f"{name}_high": rounded(high)}


def rounded(value: float) -> float | None:
    """Round a value to six decimals, or return None if it is not finite, since JSON has no NaN."""
    return round(float(value), 6) if np.isfinite(value) else None


def false_alarm_rate(scores: np.ndarray, calibration: Calibration) -> Metrics:
    """Compute the share of clean scores that is flagged, as `fpr`, with its interval `fpr_low` to `fpr_high`.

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
