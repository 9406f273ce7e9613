"""The detector that an attacker builds for themselves from the source code, the model and other images."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from bater.data.store import EVALUATION, FIT, ImageTable, write_images
from bater.detectors.detector import Detector
from bater.fitting.added_rows import interim_detector
from bater.fitting.assembly import Assembly
from bater.fitting.fit import with_fitting_rows
from bater.fitting.tables import FeatureTables


def fit_surrogate(
    stored: FeatureTables, assembly: Assembly, clean: ImageTable, out: Path
) -> tuple[Detector, ImageTable]:
    """Fit a detector as `fit` does, but on the evaluation split. Also return its images, stored at `out`.

    The real detector has seen none of them. `assembly` holds the attacker's own witness. Its weight draws,
    references and second network are the real detector's, which can only help the attacker.
    """
    batches = clean.batches(256, clean.first(EVALUATION))
    place = clean.columns.index("side")
    write_images(
        out, (rows.set_column(place, "side", pa.array([FIT] * len(rows))) for rows in batches), clean.info
    )
    own, images = stored.split(EVALUATION), ImageTable(out)
    attacked = {name: rows.assign(side=FIT) for name, rows in own.attacked.items()}
    tables = with_fitting_rows(
        replace(own, clean=own.clean.assign(side=FIT), attacked=attacked), assembly, images
    )
    return interim_detector(tables, assembly), images
