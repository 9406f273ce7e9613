"""The images that the adaptive attacks did not get past the detector. Finding them needs no PyTorch."""

from collections.abc import Mapping

import numpy as np

from bater.data.store import ImageTable
from bater.settings import WITHOUT_GRADIENTS


def find_survivors(attempts: Mapping[str, ImageTable], clean: ImageTable) -> np.ndarray:
    """Return a mask of the clean images that were attacked, and on which no gradient attack evaded.

    What only a gradient-free attack got past is tried again, so that the two kinds are compared fairly.
    """
    sources = clean.column("source")
    chosen = np.isin(sources, next(iter(attempts.values())).column("source"))
    for name, table in attempts.items():
        if name not in WITHOUT_GRADIENTS:
            chosen &= ~np.isin(sources, table.column("source")[table.column("evaded")])
    return chosen
