"""Why an image got its score: each signal's share of it, and where in the image the evidence lies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.special import exprel, logsumexp

from bater.runtime.alarms import Alarm, Column, Regression
from bater.runtime.calibration import Calibration

# These were tuned on attacks confined to a patch, at 28 and at 224 pixels a side.
_DETAIL_DEVIATION = 0.7
_STEPS = 4
_POOLING_FACTOR, _POOLING_POWER = 0.32, 0.7
_CLEAN_PERCENTILES = (2.5, 97.5)


def without_detail(image: np.ndarray) -> np.ndarray:
    """Remove the finest detail of a C x H x W image. Filtering twice spares the edges of real objects."""
    detail = image
    for _ in range(2):
        detail = detail - gaussian_filter(detail, _DETAIL_DEVIATION, mode="nearest", axes=(1, 2))
    return (image - detail).clip(0, 1)


def evidence_map(
    score: Callable[[torch.Tensor], torch.Tensor], image: np.ndarray, device: torch.device | str = "cpu"
) -> np.ndarray:
    """Compute H x W values from 0 to 1, highest where a C x H x W image's detail moves its score most.

    They are integrated gradients (Sundararajan et al., arXiv 1703.01365) from `without_detail` to the image.
    They are blurred with their signs, so that a photo's own detail cancels out and an attack's adds up.
    The absolute value is then taken, since an attack that widens the margin can lower the score. Last, it is
    weighted by the amount of detail nearby.
    """
    detail = image - without_detail(image)
    with torch.inference_mode(False), torch.enable_grad():
        points = np.stack([image - detail * step / _STEPS for step in range(_STEPS)])
        path = torch.from_numpy(points).to(device)
        total = score(path.requires_grad_()).sum()
        if not total.requires_grad:  # a user's signal may have no gradient
            return np.zeros(image.shape[1:], image.dtype)
        (gradients,) = torch.autograd.grad(total, path)
    deviation = _POOLING_FACTOR * min(image.shape[1:]) ** _POOLING_POWER
    moved, amount = (
        gaussian_filter(values.sum(0), deviation, mode="constant")
        for values in (gradients.cpu().numpy().mean(0) * detail, np.abs(detail))
    )
    evidence = np.abs(moved) * amount
    return evidence / evidence.max() if 0 < evidence.max() < np.inf else np.zeros_like(evidence)


def split_scores(
    alarm: Alarm, columns: Sequence[Column], features: np.ndarray, baseline: np.ndarray
) -> tuple[float, dict[str, np.ndarray]]:
    """Compute an alarm's score of the `baseline` row, and what each signal adds in each row of `features`.

    Within a head, a feature adds its weight times its gap from the baseline. Each head counts by the
    logarithmic mean of its odds at both ends, over that of the summed odds, so the shares add up exactly.
    """
    weights, biases = alarm.matrix([column.name for column in columns])
    heads, start = features @ weights + biases, baseline @ weights + biases
    total = _log_logarithmic_mean(logsumexp(heads, axis=1, keepdims=True), logsumexp(start))
    of_features = (features - baseline) * (np.exp(_log_logarithmic_mean(heads, start) - total) @ weights.T)
    read = set(alarm.features)
    titles = np.array([column.title if column.name in read else "" for column in columns])
    named = filter(None, dict.fromkeys(titles.tolist()))
    shares = {name: of_features[:, titles == name].sum(1) / alarm.scale for name in named}
    return (float(logsumexp(start)) - alarm.centre) / alarm.scale, shares


def _log_logarithmic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute log((exp(a) - exp(b)) / (a - b)), which neither overflows nor divides by zero."""
    return np.maximum(first, second) + np.log(exprel(-np.abs(first - second)))


@np.errstate(all="ignore")  # a score that is not finite has no shares, and gets NaN
def shares_of(
    regression: Regression,
    columns: Sequence[Column],
    features: np.ndarray,
    smoothed: np.ndarray,
    clean: np.ndarray | None,
    calibration: Calibration,
) -> dict[str, Any]:
    """Split the score of an image's highest alarm among its signals, counted from the `clean` images' mean.

    The result holds those fields of `Explanation`. With no `clean`, shares count from `smoothed`, the
    features of the image without its finest detail, and a lone signal's range is that of the calibration.
    """
    start = smoothed if clean is None else clean.mean(0, np.float64)
    rows = features[None] if clean is None else np.vstack([features, clean])
    alarms, highest = list(regression.alarms.values()), regression.alarm_scores(features[None]).argmax()
    baseline, each = split_scores(alarms[highest], columns, rows, start)
    if clean is None and len(each) == len(alarms) == 1:
        ((name, share),), typical = each.items(), float(np.median(calibration.scores))
        baseline, each = typical, {name: np.append(baseline + share, calibration.scores) - typical}
    order = sorted(each, key=lambda name: -each[name][0])
    ranges = {
        name: np.percentile(each[name][1:], _CLEAN_PERCENTILES) for name in order if each[name][1:].size
    }
    return {
        "baseline": baseline,
        "shares": {name: float(each[name][0]) for name in order},
        "clean_ranges": {name: (float(low), float(high)) for name, (low, high) in ranges.items()},
    }
