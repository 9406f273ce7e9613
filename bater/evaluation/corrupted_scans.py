"""The detector's verdicts on evaluation images after benign corruptions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bater.attacks.budget import usable_budget
from bater.core.progress import counted
from bater.core.seeds import step_rng
from bater.data.originals import originals, served_pixels
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.deployed import Detector
from bater.evaluation.corruptions import blur, brightness, jpeg, noise, resize, sign_noise

# Each corruption with its strength, by its name in the metrics.
_MEASURED = {
    "jpeg": (jpeg, 75),
    "blur": (blur, 0.5),
    "darker": (brightness, 0.85),
    "brighter": (brightness, 1.15),
}
_OF_PHOTOS = {"jpeg_60": (jpeg, 60), "mild_noise": (noise, 3), "resize": (resize, 0.75)}
PHOTO_SCANS = 1 + len(_MEASURED) + len(_OF_PHOTOS)
_MOST_IMAGES, MOST_PHOTOS = 1000, 200
_BATCH_SIZE, _PHOTOS_AT_ONCE = 256, 16


def corruption_table(
    detector: Detector, clean: ImageTable, eps: float, round_to_8_bits: bool, seed: int
) -> pd.DataFrame:
    """A verdict for each corruption of each of the first evaluation images.

    A served model's photos are corrupted before its preprocessing, and in more ways.
    """
    size, rng = usable_budget(eps, round_to_8_bits), step_rng(seed, "harmless/noise")
    preprocessing, frames = clean.info.preprocessing, []
    most, at_once = (MOST_PHOTOS, _PHOTOS_AT_ONCE) if preprocessing else (_MOST_IMAGES, _BATCH_SIZE)
    chosen = clean.first(EVALUATION, most)
    for rows in counted(clean.batches(at_once, chosen), "benign corruptions", int(chosen.sum())):
        images = list(originals(rows) if preprocessing else clean.pixels(rows))
        for name, copies in corrupted_copies(images, size, rng, of_photos=preprocessing is not None):
            verdicts = detector.scan(
                served_pixels(copies, preprocessing) if preprocessing else np.stack(copies)
            )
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


def corrupted_copies(
    images: Iterable[np.ndarray], eps: float, rng: np.random.Generator, of_photos: bool = False
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each corruption's name, with its copy of each image. `noise` has the size `eps`, as the attacks do."""
    measured = {"noise": (sign_noise, 255 * eps), **_MEASURED, **(_OF_PHOTOS if of_photos else {})}
    for name, (corrupt, strength) in measured.items():
        yield name, [corrupt(image, strength, rng) for image in images]
