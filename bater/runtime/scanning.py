"""From a detector's scores to verdicts on files, whatever runs its networks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bater.runtime.alarms import EXEMPT
from bater.runtime.calibration import Calibration
from bater.runtime.scaling import SCALING, scaling_scores
from bater.runtime.verdicts import Verdicts


class Assessment(NamedTuple):
    """What the networks make of N images. `scores` has a column for each alarm that reads their pixels."""

    label: np.ndarray
    confidence: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray


def scan_readings(
    assess: Callable[[Any], Assessment],
    images: Any,
    calibration: Calibration,
    alarms: Sequence[str],
    classes: Sequence[str],
) -> Verdicts:
    """Return each image's verdict, by each alarm's highest score over the readings that the batch carries."""

    def padded(own: np.ndarray) -> np.ndarray:  # the alarm that needs the file has no score yet
        return np.pad(own, [(0, 0), (0, len(alarms) - own.shape[1])], constant_values=-np.inf)

    first = assess(images)
    scores, frames = padded(first.scores), np.full(len(first.label), -1)
    if (files := getattr(images, "others", None)) is not None and len(files):
        # Without the empty ones, whose type may be float where the others' is uint8.
        rest = [file.pixels[1:] for file in files if len(file.pixels) > 1]
        others = padded(assess(np.concatenate(rest)).scores) if rest else scores[:0]
        by_file = np.split(others, np.cumsum([len(file.pixels) - 1 for file in files])[:-1])
        for row, file in enumerate(files):
            own = np.vstack([scores[row], by_file[row]])
            judged = own.max(1) != EXEMPT
            own[judged] -= calibration.allowance(len(set(file.frames)))
            if SCALING in alarms:
                own[judged, -1] = scaling_scores(file.gaps[judged])
            scores[row], frames[row] = own.max(0), file.frames[own.max(1).argmax()]  # a NaN wins
    flagged = calibration.flagged(score := scores.max(1))
    return Verdicts(
        label=first.label,
        class_name=np.array(classes, object)[first.label],
        confidence=first.confidence,
        score=score,
        p_value=calibration.p_values(score),
        flagged=flagged,
        reason=np.array([*alarms, ""], object)[np.where(flagged, scores.argmax(1), -1)],
        frame=frames,
        probabilities=first.probabilities,
    )
