"""The one route from images to features: a `Sampler` computes summaries, and `Features` joins the signals."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import torch

from bater.models.model import CLASSIFIER, Model
from bater.models.precision import repeatable_kernels
from bater.runtime.alarms import Column
from bater.signals import signal_class
from bater.signals.batch import Batch
from bater.signals.signal import Options, References, Sample, Signal, Summary


def make_signals(
    layers: Mapping[str, Sequence[str]], options: Options, references: References | None = None
) -> dict[str, Signal]:
    """Build each named signal for its layers. Only with `references` can they compute features."""
    signals = {name: signal_class(name)(own, options) for name, own in layers.items()}
    if references is not None:
        for signal in signals.values():
            signal.fit(references)
    return signals


def need_references(names: Iterable[str]) -> bool:
    """Return whether any of the named signals needs training images of every class."""
    signals = [signal_class(name)(["any layer"]) for name in names]
    return any(
        each.reference_summaries() or type(each).fit_projections is not Signal.fit_projections
        for each in signals
    )


class Sampler:
    """Runs the models on a batch of images in [0, 1], and returns the summaries that the signals declare."""

    def __init__(
        self,
        models: Mapping[str, Model],
        signals: Iterable[Signal],
        projections: Mapping[str, torch.Tensor],
        of_references: bool = False,
    ) -> None:
        self.models, self.model, signals = models, models[CLASSIFIER], list(signals)
        self.projections = {name: value.to(self.model.device) for name, value in projections.items()}
        self.summaries: dict[str, Summary] = {}
        for signal in signals:
            self.summaries |= signal.reference_summaries() if of_references else signal.summaries()
        self.layers = list(dict.fromkeys(layer for signal in signals for layer in signal.layers))
        self.batch_size = self.model.batch_size(self.layers)
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands
        # them back after every pass, and touching fresh pages takes longer than the sorting.
        torch.empty(31 << 20, dtype=torch.uint8)

    def __call__(self, images: torch.Tensor) -> Sample:
        batch = Batch(images, self.models, self.layers, self.projections)
        with repeatable_kernels(images.device):
            prediction = batch.log_probabilities
            summaries = {name: each(batch) for name, each in self.summaries.items()}
            return Sample(prediction, summaries, batch.prediction.labels)


class Features:
    """The features that some signals compute of a sample: the matrix `values`, N x K, and its `columns`."""

    def __init__(self, signals: Mapping[str, Signal], sample: Sample) -> None:
        self._parts = [
            (name, signal.title, feature)
            for name, signal in signals.items()
            for feature in signal.features(sample)
        ]
        blocks = [each.values if each.values.ndim == 2 else each.values[:, None] for *_, each in self._parts]
        self.values = torch.cat(blocks, 1) if blocks else sample.log_probabilities[:, :0]

    @cached_property
    def columns(self) -> list[Column]:
        """The name and the origin of each column."""
        columns = []
        for signal, title, (name, values, layer, option, own_title) in self._parts:
            of_channel = values.ndim == 2
            for channel in [f"[{number}]" for number in range(values.shape[1])] if of_channel else [""]:
                spelt = f"{layer}/{name}{channel}{option and '@'}{option}"
                shown = f"{own_title or title}{layer and ' in '}{layer}"
                columns.append(Column(spelt, signal, layer, option, of_channel, shown))
        return columns
