"""Which layers a run samples for its detector, how it projects them, and which summaries it stores."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from bater.data.store import ImageTable
from bater.detectors.methods import method_named
from bater.features.references import choose_references, fit_projections
from bater.features.sampler import Sampler
from bater.features.store import sample_table
from bater.features.summaries import Projections, Quantiles, Raw
from bater.networks.ensemble import Ensemble
from bater.networks.taps import resolve_layers
from bater.settings import DetectorSettings, Settings


def sampled_layers(ensemble: Ensemble, settings: DetectorSettings) -> list[str]:
    """The layers that `detector.layers` names, or with `auto` those that the method asks for."""
    layers = resolve_layers(ensemble.passes[0], settings.layers)
    sizes = {layer: ensemble.layer_sizes[layer] for layer in layers}
    return layers if settings.layers else method_named(settings.name).wanted_layers(sizes)


def stored_projections(
    ensemble: Ensemble, train: ImageTable, settings: Settings, bater_layers: Iterable[str] = ()
) -> dict[str, torch.Tensor]:
    """Fit the PCA that `sample.pca` asks for, and the method's own projections."""
    layers = sampled_layers(ensemble, settings.detector)
    references = choose_references(train.column("label"), settings.references.per_class)
    own = method_named(settings.detector.name).projections(ensemble, train, references, layers)
    projected = list(dict.fromkeys([*layers, *bater_layers]))
    return fit_projections(ensemble, train, projected, settings.sample.pca, settings.seed) | own


def write_samples(
    ensemble: Ensemble,
    projections: Projections,
    images: ImageTable,
    settings: Settings,
    out: Path,
    bater_layers: Mapping[str, int],
    of_references: bool = False,
) -> None:
    """Write to `out` the summaries that the detector reads of each image, or of the references among them.

    Quantiles are added for `bater_layers`, and for those of the detector's layers that the report draws.
    """
    layers, sample = sampled_layers(ensemble, settings.detector), settings.sample
    method = method_named(settings.detector.name)
    stored = method.reference_summaries(layers, sample)
    drawn = [layers[0], layers[-1], *(each.layer for each in stored if isinstance(each, Quantiles))]
    summaries = list(stored if of_references else method.summaries(layers, sample))
    summaries += [Quantiles(layer, sample.blocks) for layer in [*bater_layers, *drawn]]
    keep = None
    if of_references:
        keep = choose_references(images.column("label"), settings.references.per_class)
    elif sample.keep_raw:
        summaries += map(Raw, layers)
    sizes = {layer: ensemble.layer_sizes[layer] for layer in layers}
    sampler = Sampler(ensemble, summaries, projections)
    sample_table(sampler, images, out, keep, layer_sizes=sizes, bater_layer_sizes=bater_layers)
