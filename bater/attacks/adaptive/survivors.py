"""The last attack, on the images that the adaptive attacks with gradients left."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.multi_targeted import multi_targeted_attack
from bater.attacks.runner import AttackRunner
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.settings import WITHOUT_GRADIENTS, AdaptiveSettings, AttackSettings


def survivors_table(
    earlier: Mapping[str, Path],
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write to `out` the multi-targeted attack's attempts. `earlier` has each adaptive attack's table.

    What only a gradient-free attack got past is tried again, so that the two kinds are compared fairly.
    """
    tables, sources = {name: ImageTable(path) for name, path in earlier.items()}, clean.column("source")
    first = next(iter(tables.values()))
    chosen = np.isin(sources, first.column("source"))
    for name, table in tables.items():
        if name not in WITHOUT_GRADIENTS:
            chosen &= ~np.isin(sources, table.column("source")[table.column("evaded")])
    if chosen.any():
        batches = attempts(
            multi_targeted_attack(settings, detector, clean), shared, detector, clean, chosen, seed
        )
    else:
        batches = iter([first.file.schema_arrow.empty_table()])
    AttackRunner(clean, shared, seed, detector.device).write(out, batches)
