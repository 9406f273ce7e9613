"""Comparing an exported file under ONNX Runtime with the library."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate

from bater.core.errors import InputError
from bater.detectors.detector import Detector
from bater.models.margins import margin
from bater.models.witness import RandomisedWitness
from bater.runtime.exported import INPUT, open_session

# As a share of 1 + |score|. Far above float rounding, and far below the spread of clean scores.
SCORE_TOLERANCE = 1e-2
# Rounding to int8 magnifies the last bit of what comes before it.
INT8_TOLERANCE = 1e-1
_CONFIDENCE_TOLERANCE = 1e-3
# Between two classes this close, rounding decides the label, and with it the features.
_TIE = 1e-3
_DRAWS = 6


@dataclass(frozen=True)
class Agreement:
    """How many images were compared, the largest difference between their scores, and what runs in int8."""

    images: int
    score_gap: float
    int8: tuple[str, ...] = ()


def synthetic_images(count: int, shape: tuple[int, int, int]) -> np.ndarray:
    """Generate fixed uint8 images, from smooth blobs to white noise. A saved detector holds no real ones."""
    generator = torch.Generator().manual_seed(0)
    sides = np.geomspace(2, max(shape[1:]), count).round().astype(int).tolist()
    grids = (torch.randn(1, shape[0], side, side, generator=generator) for side in sides)
    images = torch.cat([interpolate(grid, shape[1:], mode="bilinear") for grid in grids])
    return ((0.3 + 0.5 * images).clamp(0, 1) * 255).round().byte().numpy()


def check_file(path: Path, detector: Detector, images: np.ndarray, tolerance: float) -> Agreement:
    """Raise an InputError unless the file gives the library's verdicts on these uint8 images."""
    label, confidence, score, p_value, flagged, reason, probabilities, _ = open_session(path).run(
        None, {INPUT: images}
    )
    gaps = np.abs(probabilities - detector.scan(images).probabilities)
    with torch.no_grad():
        log_probabilities, by_alarm = detector.alarm_scores(images)
        scores, slack = by_alarm.amax(1), _spread_over_draws(detector, images)
    own_confidence, own_label = (each.numpy() for each in log_probabilities.exp().max(1))
    own_score, tied = scores.numpy(), (margin(log_probabilities) < _TIE).numpy()
    finite = np.isfinite(own_score)
    close = np.isclose(score, own_score, tolerance, tolerance + slack)
    of_reason = by_alarm.numpy()[np.arange(len(images)), reason]
    named = np.isclose(of_reason, own_score, tolerance, tolerance + slack) | ~finite | tied
    unclassified = np.isnan(own_confidence)
    same = {
        "score": np.where(finite, close, ~np.isfinite(score)) | tied,
        "label": (label == own_label) | tied | unclassified,
        "confidence": (np.abs(confidence - own_confidence) <= _CONFIDENCE_TOLERANCE) | unclassified,
        "probabilities": (gaps <= _CONFIDENCE_TOLERANCE).all(1) | unclassified,
        "p_value": p_value == detector.calibration.p_values(score),
        "flagged": flagged == detector.calibration.flagged(score),
        "reason": np.where(flagged, named & (reason >= 0), reason == -1),
    }
    for name, agrees in same.items():
        if not agrees.all():
            raise InputError(
                f"Under ONNX Runtime its `{name}` differs from the library's on {(~agrees).sum()} of "
                f"{len(images)} images."
            )
    compared = finite & ~tied
    return Agreement(len(images), float(np.abs(score[compared] - own_score[compared]).max(initial=0)))


def _spread_over_draws(detector: Detector, images: np.ndarray) -> float:
    """Return how far two draws of a randomised witness may lie apart in score. It is 0 for any other."""
    if not isinstance(witness := detector.witness, RandomisedWitness):
        return 0.0
    others = (detector.with_witness(witness.with_key(str(key))) for key in range(_DRAWS))
    scores = np.stack([each.alarm_scores(images)[1][:, -1].numpy() for each in others])
    return 3 * float(np.ptp(scores, 0).max())
