"""Scoring images in PyTorch, with gradients: from the models through the signals to the alarms."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from bater.models.model import Model
from bater.runtime.alarms import EXEMPT, Column
from bater.runtime.description import Description
from bater.signals.sampling import Features, Sampler, make_signals
from bater.signals.signal import Options, References, Sample


class Scorer:
    """Computes a batch's sample, the features that the alarms read, and the alarms' scores, N x alarms."""

    def __init__(
        self,
        description: Description,
        models: Mapping[str, Model],
        references: References,
        projections: Mapping[str, torch.Tensor],
        traceable: bool = False,
    ) -> None:
        options = replace(Options.of(description.sample, description.features), traceable=traceable)
        self.signals = make_signals(description.signals, options, references)
        self.sampler = Sampler(models, self.signals.values(), projections)
        self._names, device = description.regression.features, self.sampler.model.device
        self._alarms = list(description.regression.alarms.values())
        self._matrices = [
            [torch.tensor(part, device=device) for part in each.matrix(self._names)] for each in self._alarms
        ]
        self._safe_answer = description.regression.task.safe_answer
        self._places: list[int] = []
        # Known once an image has been scored.
        self.columns: list[Column] = []

    def __call__(self, images: torch.Tensor) -> tuple[Sample, torch.Tensor, torch.Tensor]:
        features = Features(self.signals, sample := self.sampler(images))
        if not self._places:
            places = {column.name: place for place, column in enumerate(features.columns)}
            self.columns = [features.columns[places[name]] for name in self._names]
            self._places = [places[name] for name in self._names]
        values = features.values
        if self._places != list(range(values.shape[1])):
            values = values[:, self._places]
        # Summed in float64, so that a feature table and a scan round alike.
        by_alarm = [
            ((values.double() @ weights + biases).logsumexp(1) - alarm.centre) / alarm.scale
            for alarm, (weights, biases) in zip(self._alarms, self._matrices, strict=True)
        ]
        scores = torch.stack(by_alarm, 1).float()
        if self._safe_answer is not None:
            exempt = (sample.predicted == self._safe_answer)[:, None] & scores.isfinite()
            scores = torch.where(exempt, EXEMPT, scores)
        return sample, values, scores


def highest_score(scores: torch.Tensor) -> torch.Tensor:
    """Return the highest of the alarms' scores, with the gradient of all those that are about to fire.

    An attacker must quieten every alarm, and a maximum has the gradient of only one. Each of several alarms
    is standardised to fire at about 0.
    """
    highest = scores.amax(1)
    if scores.shape[1] == 1 or not scores.requires_grad:
        return highest
    others = torch.where((scores > 0) & (scores < highest[:, None]), scores, 0).sum(1)
    return highest + (others - others.detach())
