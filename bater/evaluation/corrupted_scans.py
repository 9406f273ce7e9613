"""The detector's verdicts on evaluation images after benign corruptions."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bater.attacks.ball import usable_budget
from bater.core.progress import counted
from bater.core.seeds import step_rng
from bater.data.corruptions import CORRUPTIONS, sign_noise
from bater.data.originals import network_inputs, original_images
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.detector import Detector
from bater.runtime.calibration import Calibration
from bater.runtime.rates import Metrics, false_alarm_rate, rounded

# The kind and the strength of each corruption, by its name in the metrics.
MEASURED = {
    "jpeg": ("jpeg", 75),
    "blur": ("blur", 0.5),
    "darker": ("brightness", 0.85),
    "brighter": ("brightness", 1.15),
    "jpeg_60": ("jpeg", 60),
    "mild_noise": ("noise", 3),
    "resize": ("resize", 0.75),
    "less_contrast": ("contrast", 0.8),
    "gamma": ("gamma", 1.25),
    "sharpen": ("sharpen", 2),
    "rotate": ("rotate", 5),
}
PHOTO_SCANS = 1 + len(MEASURED)
_MOST_IMAGES, MOST_PHOTOS = 1000, 200
_BATCH_SIZE, _PHOTOS_AT_ONCE = 256, 16


def corruption_table(
    detector: Detector, clean: ImageTable, eps: float, round_to_8_bits: bool, seed: int
) -> pd.DataFrame:
    """Scan corrupted copies of the first evaluation images, and return a row for each copy's verdict."""
    size, rng = usable_budget(eps, round_to_8_bits), step_rng(seed, "harmless/noise")
    most, at_once = (MOST_PHOTOS, _PHOTOS_AT_ONCE) if clean.info.sizes_vary else (_MOST_IMAGES, _BATCH_SIZE)
    chosen, frames = clean.first(EVALUATION, most), []
    for rows in counted(clean.batches(at_once, chosen), "benign corruptions", int(chosen.sum())):
        for name, copies in corrupted_copies(list(original_images(rows, clean.info)), size, rng):
            verdicts = detector.scan(network_inputs(copies, clean.info))
            columns = {
                "change": name,
                "source": rows["source"].to_numpy(),
                "label": rows["label"].to_numpy(),
                "predicted": verdicts.label,
                "score": verdicts.score,
                "flagged": verdicts.flagged,
            }
            frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def corruption_metrics(
    table: pd.DataFrame, calibration: Calibration, fitted: Sequence[str]
) -> dict[str, Metrics]:
    """Return each corruption's false-alarm rate and accuracy, and whether the fit saw its kind."""
    return {
        str(name): {
            **false_alarm_rate(rows["score"].to_numpy(), calibration),
            "accuracy": rounded((rows["predicted"] == rows["label"]).mean()),
            "fitted": int(name in MEASURED and MEASURED[str(name)][0] in fitted),
        }
        for name, rows in table.groupby("change", sort=False)
    }


def corrupted_copies(
    images: Sequence[np.ndarray], eps: float, rng: np.random.Generator
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each corruption's name and its copy of each image. `noise` moves each pixel by `eps`."""
    yield "noise", [sign_noise(image, 255 * eps, rng) for image in images]
    for name, (kind, strength) in MEASURED.items():
        yield name, [CORRUPTIONS[kind].apply(image, strength, rng) for image in images]
