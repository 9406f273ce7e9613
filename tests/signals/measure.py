"""Features by name, and batches with given activations, for the tests of signals."""

from types import SimpleNamespace

import torch

from bater.models.model import CLASSIFIER, Run
from bater.signals.batch import Batch
from bater.signals.recipes import recipe_named
from bater.signals.sampling import Features, Sampler, make_signals
from bater.signals.signal import Options, References

_OPTIONS = Options()


def by_name(signals, sample):
    found = Features(signals, sample)
    return {column.name: values for column, values in zip(found.columns, found.values.T, strict=True)}


def signals_of(name, layers=(), references=None, options=_OPTIONS):
    """The signals of a recipe, each on these layers."""
    return make_signals(dict.fromkeys(recipe_named(name).signals, layers), options, references)


def fitted(name, model, layers, train, labels, projections=None, options=_OPTIONS):
    """A recipe's sampler and signals, with `train` as the references."""
    models, projections = {CLASSIFIER: model}, projections or {}
    of_references = Sampler(models, signals_of(name, layers, None, options).values(), projections, True)
    with torch.no_grad():
        signals = signals_of(name, layers, References(labels, of_references(train).summaries), options)
    return Sampler(models, signals.values(), projections), signals


def batch_with(outputs):
    """A batch in which the layer "layer" has these outputs, N x passes x its shape."""
    model = SimpleNamespace(spec=SimpleNamespace(channel_axes={}), original=None, predictors=[])
    model.run = lambda *_: Run(None, {"layer": outputs})
    return Batch(None, {CLASSIFIER: model})
