"""Benign corruptions as further negatives to fit the detector on, so that they raise no alarm."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from bater.core.progress import counted
from bater.core.seeds import step_rng
from bater.data.store import FIT, ImageTable, without_images
from bater.detectors.assembly import Assembly
from bater.detectors.features import FeatureTables
from bater.evaluation.corruptions import CORRUPTIONS, as_inputs, uncorrupted

# Of each image, and each of another kind.
MOST_COPIES = 3
_BATCH_SIZE = 32


def with_corrupted_negatives(
    tables: FeatureTables, assembly: Assembly, clean: ImageTable, kinds: Sequence[str], seed: int
) -> FeatureTables:
    """The tables, with corrupted copies of the fitting split's images among the clean rows.

    Each copy has a random strength, and its kind in the column `corruption`.
    """
    if not kinds:
        return tables
    chosen = clean.first(FIT)
    rng, turns, copies = step_rng(seed, "fit/corruptions"), cycle(kinds), min(MOST_COPIES, len(kinds))
    frames = [tables.clean]
    for rows in counted(clean.batches(_BATCH_SIZE, chosen), "corrupted negatives", int(chosen.sum())):
        pairs = [(image, kind) for image in uncorrupted(rows, clean.info) for kind in islice(turns, copies)]
        pixels = as_inputs([CORRUPTIONS[kind].at_random(image, rng) for image, kind in pairs], clean.info)
        described = without_images(rows).take(np.repeat(np.arange(len(rows)), copies)).to_pandas()
        frames.append(
            described.assign(corruption=[kind for _, kind in pairs]).join(assembly.features(pixels))
        )
    return replace(tables, clean=pd.concat(frames, ignore_index=True))
