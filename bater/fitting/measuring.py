"""Turning tables of images into tables of samples, and those into tables of features."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from bater.core.cluster import in_order
from bater.core.errors import InputError, listing
from bater.core.progress import counted
from bater.core.tables import write_table
from bater.data.store import ImageTable
from bater.fitting.plan import Plan
from bater.fitting.samples import SampleTable, sample_table
from bater.models.model import Model
from bater.runtime.alarms import Column
from bater.settings import SampleSettings
from bater.signals.quantiles import quantile_summaries
from bater.signals.sampling import Features, Sampler, make_signals
from bater.signals.signal import Options, References, Sample, Signal, for_layers
from bater.signals.wasserstein import Wasserstein


def write_samples(
    models: Mapping[str, Model],
    plan: Plan,
    projections: Mapping[str, torch.Tensor],
    settings: SampleSettings,
    images: ImageTable,
    out: Path,
    references: np.ndarray | None = None,
) -> None:
    """Write to `out` what the signals and BATer read of each image, or of those that `references` marks."""
    options = Options(settings.blocks, settings.noise_draws)
    signals = [*make_signals(plan.signals, options).values(), Wasserstein(plan.bater_layers, options)]
    sampler = Sampler(models, signals, projections, of_references=references is not None)
    # The report draws the quantiles of the detector's layers.
    own = list(dict.fromkeys(chain(*plan.signals.values())))
    sampler.summaries = quantile_summaries(own, options, of_prediction=True) | sampler.summaries
    if references is None and settings.keep_raw:
        sampler.summaries |= for_layers(
            own or sampler.layers[-1:], "raw", lambda batch, layer: batch.passes.outputs[layer].flatten(1)
        )
    sample_table(sampler, images, out, references)


def read_references(table: SampleTable, layers: Mapping[str, list[str]], device: torch.device) -> References:
    """Load what the named signals, each on its layers, read of the references."""
    signals = make_signals(layers, Options()).values()
    return table.references(_columns(signal.reference_summaries() for signal in signals), device)


def write_features(
    layers: Mapping[str, list[str]],
    plan: Plan,
    options: Options,
    references: SampleTable,
    samples: SampleTable,
    device: torch.device,
    out: Path,
) -> None:
    """Write to `out` the features of each sampled image, for the named signals on their `layers`."""
    signals = make_signals(layers, options, read_references(references, layers, device))
    batches = samples.samples(_columns(signal.summaries() for signal in signals.values()), device)
    first = next(batches)
    columns = _checked(signals, first[1]).columns

    def with_features(batch: tuple[pa.Table, Sample]) -> pa.Table:
        rows, values = batch[0], Features(signals, batch[1]).values.cpu().numpy()
        names = [*rows.column_names, *(column.name for column in columns)]
        return pa.table([*rows.columns, *map(pa.array, values.T)], names)

    pieces = in_order(with_features, chain([first], batches), device.type == "cuda")
    described = {"columns": columns, "signals": layers, "layer_sizes": plan.layer_sizes}
    write_table(out, counted(pieces, f"features {out.stem}", len(samples)), samples.metadata | described)


def _columns(declared: Iterable[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(chain(*declared)))


def _checked(signals: Mapping[str, Signal], sample: Sample) -> Features:
    """Compute the features, and raise an InputError if two signals give a feature the same name."""
    features, owners = Features(signals, sample), dict[str, Column]()
    for column in features.columns:
        if (owner := owners.setdefault(column.name, column)) is not column:
            raise InputError(
                f"The signals {listing([owner.signal, column.signal])} both have a feature {column.name}. "
                "Use only one of them, or rename the feature."
            )
    return features
