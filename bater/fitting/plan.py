"""What a run samples: the layers that each signal reads, those that BATer reads, and their projections."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from bater.core.progress import progress_bar
from bater.core.storage import parse_versioned, versioned, write_json
from bater.data.store import ImageTable
from bater.models.devices import seeded
from bater.models.layers import resolve_layers
from bater.models.model import Model
from bater.models.tensors import to_unit_range
from bater.signals import signal_class
from bater.signals.quantiles import by_pass
from bater.signals.sampling import make_signals
from bater.signals.signal import Options

_PCA_IMAGES = 1000
# Sorting this many values takes about as long as the pass that made them. LeNet and VGG16 have fewer.
_MOST_BATER_VALUES = 1 << 20


@dataclass(frozen=True)
class Plan:
    """The layers of each of the detector's signals, those that BATer may choose, and the size of each."""

    signals: dict[str, list[str]]
    bater_layers: list[str]
    layer_sizes: dict[str, int]

    def save(self, path: Path) -> None:
        write_json(path, versioned({"plan": asdict(self)}))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**parse_versioned(path.read_bytes(), path)["plan"])


def make_plan(model: Model, signals: Sequence[str], wanted: list[str], with_bater: bool) -> Plan:
    """Give each signal that reads layers the `wanted` ones, or with none its own choice.

    BATer gets every layer, but for the largest of a large network.
    """
    sizes = {layer: model.layer_sizes[layer] for layer in resolve_layers(model.passes[0], [])}
    named = resolve_layers(model.passes[0], wanted) if wanted else []
    own = {name: signal_class(name)().default_layers(sizes) for name in signals}
    rising = sorted(sizes, key=sizes.__getitem__)
    totals = dict(zip(rising, accumulate(map(sizes.__getitem__, rising)), strict=True))
    return Plan(
        {name: layers and (named or layers) for name, layers in own.items()},
        [layer for layer in sizes if with_bater and totals[layer] <= _MOST_BATER_VALUES],
        sizes | {layer: model.layer_sizes[layer] for layer in named},
    )


def choose_references(labels: np.ndarray, per_class: int) -> np.ndarray:
    """Mark the first `per_class` images of each class. The training table is already shuffled."""
    return pd.Series(labels).groupby(labels).cumcount().to_numpy() < per_class


def fit_projections(
    model: Model, train: ImageTable, plan: Plan, per_class: int, components: int, seed: int
) -> dict[str, torch.Tensor]:
    """Fit the signals' own projections and, unless `components` is 0, a PCA of each sampled layer."""
    references = choose_references(train.column("label"), per_class)
    projections: dict[str, torch.Tensor] = {}
    for signal in make_signals(plan.signals, Options()).values():
        projections |= signal.fit_projections(model, train, references)
    if components:
        layers = dict.fromkeys(chain(*plan.signals.values(), plan.bater_layers))
        with progress_bar("PCA", len(layers), "layer") as bar:
            for layer in layers:  # one at a time, because a layer's raw outputs are large
                projections |= _pca(model, train, layer, components, seed)
                bar.update()
    return projections


@torch.no_grad()
def _pca(
    model: Model, train: ImageTable, layer: str, components: int, seed: int
) -> Mapping[str, torch.Tensor]:
    """Fit a PCA to the layer's mean over the passes, and return `LAYER/centre` and `LAYER/axes`."""
    batches = train.batches(model.batch_size([layer]), np.arange(len(train)) < _PCA_IMAGES)
    images = (to_unit_range(train.pixels(rows), model.device) for rows in batches)
    runs = (model.run(model.passes, batch, [layer]) for batch in images)
    values = torch.cat([by_pass(run.outputs[layer]).mean(1) for run in runs])
    with seeded(seed, f"pca/{layer}", model.device):
        # The randomised method needs spare axes for the last wanted ones to be accurate.
        _, _, axes = torch.pca_lowrank(values, min(components + 10, *values.shape), niter=4)
    return {f"{layer}/centre": values.mean(0), f"{layer}/axes": axes[:, :components]}
