"""What is taken from training images: which ones serve as references, and the PCA of their activations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from bater.core.devices import seeded
from bater.core.progress import progress_bar
from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable
from bater.features.summaries import by_pass
from bater.networks.ensemble import Ensemble

_PCA_IMAGES = 1000


def choose_references(labels: np.ndarray, per_class: int) -> np.ndarray:
    """A boolean mask of the first `per_class` images of each class. The training table is pre-shuffled."""
    return pd.Series(labels).groupby(labels).cumcount().to_numpy() < per_class


@torch.no_grad()
def fit_projections(
    ensemble: Ensemble, train: ImageTable, layers: Sequence[str], components: int, seed: int
) -> dict[str, torch.Tensor]:
    """Fit a PCA to each layer's mean over the passes, and return "<layer>/centre" and "<layer>/axes".

    With 0 components the result is empty.
    """
    if not components:
        return {}
    keep = np.arange(len(train)) < _PCA_IMAGES
    projections = {}
    with progress_bar("PCA", len(layers), "layer") as bar:
        for layer in layers:  # one at a time, because a layer's raw outputs are large
            means = []
            for rows in train.batches(ensemble.batch_size([layer]), keep):
                _, outputs = ensemble.observe(to_unit_range(train.pixels(rows), ensemble.device), [layer])
                means.append(by_pass(outputs[layer]).mean(1))
            values = torch.cat(means)
            with seeded(seed, f"pca/{layer}", ensemble.device):
                # The randomised method needs spare axes for the last wanted ones to be accurate.
                _, _, axes = torch.pca_lowrank(values, min(components + 10, *values.shape), niter=4)
            projections[f"{layer}/centre"] = values.mean(0)
            projections[f"{layer}/axes"] = axes[:, :components]
            bar.update()
    return projections
