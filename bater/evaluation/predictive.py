"""How well the classifier's confidence is calibrated, and how far its weight draws disagree."""

import numpy as np
import pandas as pd
import torch

from bater.data.store import EVALUATION, ImageTable
from bater.models.margins import entropy_parts
from bater.models.model import Model
from bater.models.tensors import to_unit_range

_BINS = 10
_MOST_IMAGES = 500


def reliability(confidence: np.ndarray, correct: np.ndarray) -> pd.DataFrame:
    """The count, mean confidence and accuracy in each occupied tenth of the confidence."""
    rows = pd.DataFrame({"confidence": confidence, "correct": correct})
    return rows.groupby(np.minimum(confidence * _BINS, _BINS - 1).astype(int)).agg(
        n=("correct", "size"), confidence=("confidence", "mean"), accuracy=("correct", "mean")
    )


def calibration_error(bins: pd.DataFrame) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over `reliability`."""
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["n"]))


@torch.no_grad()
def predictive_spread(ensemble: Model, clean: ImageTable) -> dict[str, float]:
    """On the first evaluation images: both parts of the entropy, and the share on which the draws disagree.

    It is empty where only one network predicts.
    """
    if len(ensemble.predictors) < 2:
        return {}
    batches = clean.batches(ensemble.batch_size([]), clean.first(EVALUATION, _MOST_IMAGES))
    logits = torch.cat(
        [ensemble.logits(to_unit_range(clean.pixels(rows), ensemble.device)) for rows in batches], 1
    )
    expected, information = entropy_parts(logits).mean(0).tolist()
    answers = logits.argmax(2)
    return {
        "n": logits.shape[1],
        "draws": len(logits),
        "entropy_expected": expected,
        "entropy_information": information,
        "disagreement": float((answers != answers[0]).any(0).float().mean()),
    }
