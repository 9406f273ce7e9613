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
    """Bin the confidences into tenths, and return each occupied bin's count, mean confidence and accuracy."""
    rows = pd.DataFrame({"confidence": confidence, "correct": correct})
    return rows.groupby(np.minimum(confidence * _BINS, _BINS - 1).astype(int)).agg(
        n=("correct", "size"), confidence=("confidence", "mean"), accuracy=("correct", "mean")
    )


def calibration_error(bins: pd.DataFrame) -> float:
    """Compute the expected calibration error from the bins that `reliability` returns."""
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["n"]))


@torch.no_grad()
def predictive_spread(model: Model, clean: ImageTable) -> dict[str, float]:
    """Measure how much the weight draws disagree on the first evaluation images.

    The result has the expected entropy, the mutual information, and the share of images on which the draws
    predict different classes. It is empty where only one network predicts.
    """
    if len(model.predictors) < 2:
        return {}
    batches = clean.batches(model.batch_size([]), clean.first(EVALUATION, _MOST_IMAGES))
    logits = torch.cat([model.logits(to_unit_range(clean.pixels(rows), model.device)) for rows in batches], 1)
    expected, information = entropy_parts(logits).mean(0).tolist()
    answers = model.task.decide(logits)
    return {
        "n": logits.shape[1],
        "draws": len(logits),
        "entropy_expected": expected,
        "entropy_information": information,
        "disagreement": float((answers != answers[0]).any(0).float().mean()),
    }
