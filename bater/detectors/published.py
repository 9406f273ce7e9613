"""BATer as published, which a run fits beside the detector that it saves."""

from itertools import accumulate
from pathlib import Path

import torch

from bater.detectors.features import feature_table
from bater.detectors.methods.bater import Bater
from bater.features.store import SampleTable
from bater.networks.ensemble import Ensemble
from bater.networks.taps import resolve_layers
from bater.settings import DetectorSettings, FeatureSettings, RefitSettings

# Sorting this many values takes about as long as the pass that made them. LeNet and VGG16 have fewer.
_MOST_VALUES = 1 << 20


def bater_layers(ensemble: Ensemble) -> dict[str, int]:
    """Return the size of each layer that BATer may choose. A large network's largest layers are left out.

    A served model with a second network has none, since its detector samples no passes.
    """
    if ensemble.second is not None:
        return {}
    sizes = {layer: ensemble.layer_sizes[layer] for layer in resolve_layers(ensemble.passes[0], [])}
    rising = sorted(sizes, key=sizes.__getitem__)
    totals = dict(zip(rising, accumulate(map(sizes.__getitem__, rising)), strict=True))
    return {layer: size for layer, size in sizes.items() if totals[layer] <= _MOST_VALUES}


def bater_table(
    references: SampleTable, samples: SampleTable, settings: FeatureSettings, device: torch.device, out: Path
) -> None:
    """Write to `out` each image's distance to its predicted class's references, in a column for each layer.

    There are no such columns unless every class has references.
    """
    stored = references.references(references.summaries, device)
    covered = len(stored.labels.unique()) == len(references.metadata["classes"])
    sizes = references.metadata["bater_layer_sizes"] if covered else {}
    feature_table(Bater(stored, list(sizes), settings), samples, device, out, sizes)


def as_published(settings: DetectorSettings) -> DetectorSettings:
    """Return the paper's way to fit: the three layers that rank best alone, and no added images."""
    own = {"name": "bater", "layers": [], "selection": "ranked", "max_layers": 3, "max_share": 1.0}
    return settings.model_copy(update=own | {"corruptions": [], "refit": RefitSettings()})
