"""A detector as one module from pixels to verdicts, which `torch.export` can trace."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from bater.data.arrays import to_unit_range
from bater.deploy.export.distances import ToOwnClass, to_own_class
from bater.deploy.export.quantiles import TraceableQuantiles
from bater.detectors.calibration import Calibration
from bater.detectors.deployed import Detector
from bater.detectors.method import Method
from bater.detectors.methods import method_named
from bater.detectors.methods.bater import Bater
from bater.features.sampler import References, Sampler
from bater.features.summaries import Quantiles
from bater.networks.ensemble import Ensemble, log_predictive
from bater.networks.taps import tapped
from bater.settings import FeatureSettings


class TraceableDetector(nn.Module):
    """Maps uint8 images to their label, confidence, score, p-value and flag, as `Detector.scan` does.

    It runs the library's own summaries and features, but for the steps that this package replaces.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        description, ensemble = detector.description, detector.classifier
        kind, layers = method_named(description.method), description.layers
        summaries = [
            TraceableQuantiles(each.layer, each.blocks) if isinstance(each, Quantiles) else each
            for each in kind.summaries(layers, description.sample)
        ]
        self.ensemble = StackingEnsemble(ensemble.passes, ensemble.original, ensemble.second)
        self.sampler = Sampler(self.ensemble, summaries, detector._sampler.projections)
        self.method = kind(detector._references, layers, description.features)
        _stop_grouping(self.method, detector._references, description.features)
        self.features = description.regression.features
        self.weights, self.biases = description.regression.matrix()
        self.verdict = TraceableCalibration(detector.calibration)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        sample = self.sampler(to_unit_range(images, images.device))
        features = self.method.features(sample)
        heads = (
            torch.stack([features[name] for name in self.features], 1).double() @ self.weights + self.biases
        )
        # ONNX Runtime's maxima and minima may skip a NaN, where PyTorch's pass it on.
        steps = [sample.log_probabilities, *sample.summaries.values(), heads.float()]
        broken = torch.cat(steps, 1).sum(1).isnan()
        score = torch.where(broken, torch.nan, heads.logsumexp(1).float())
        return sample.predicted, sample.log_probabilities.amax(1).exp(), score, *self.verdict(score)


class TraceableCalibration:
    """Looks up what a `Calibration` answers for the next calibration score at or above each score."""

    def __init__(self, calibration: Calibration) -> None:
        steps = np.append(calibration.scores, np.inf)
        self.scores = torch.tensor(calibration.scores)
        self.p_values = torch.tensor(calibration.p_values(steps))
        self.flagged = torch.tensor(calibration.flagged(steps))

    def __call__(self, scores: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        below = (self.scores < torch.where(scores.isfinite(), scores, torch.inf)[:, None]).sum(1)
        return self.p_values.index_select(0, below), self.flagged.index_select(0, below)


class StackingEnsemble(Ensemble):
    """An Ensemble that stacks the passes' outputs. In ONNX, filling a tensor in place is a slow scatter."""

    def observe_passes(
        self, images: torch.Tensor, layers: Sequence[str], predictors_only: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
        def keep(kept: dict[str, torch.Tensor], layer: str, output: torch.Tensor) -> None:
            kept[layer] = output.clone()

        passes = self.predictors if predictors_only else self.passes
        logits: list[torch.Tensor] = []
        outputs: list[dict[str, torch.Tensor]] = [{} for _ in passes]
        for member, kept in zip(passes, outputs, strict=True):
            with tapped(member.body, layers, partial(keep, kept)):
                logits.append(member(images))
        stacked = torch.stack(logits)
        prediction = log_predictive(stacked) if predictors_only or self.original is None else self(images)
        shapes = {layer: (len(images), *self.layer_shapes[layer]) for layer in layers}
        by_layer = {
            layer: torch.stack([kept[layer].reshape(shape) for kept in outputs], 1)
            for layer, shape in shapes.items()
        }
        return prediction, stacked, by_layer


def _stop_grouping(method: Method, references: References, settings: FeatureSettings) -> None:
    """Replace the one step of `Bater` that branches on the predicted class, if the method is or holds one."""
    for bater in (each for each in (method, *vars(method).values()) if isinstance(each, Bater)):
        to_own = {
            layer: to_own_class(references.by_class(f"{layer}/{Quantiles.kind}"), settings)
            for layer in bater.to_class
        }
        bater._distances = partial(_distances, to_own)  # type: ignore[method-assign]


def _distances(
    to_own: Mapping[str, ToOwnClass], rows: dict[str, torch.Tensor], labels: torch.Tensor
) -> dict[str, torch.Tensor]:
    return {layer: distance(rows[layer], labels) for layer, distance in to_own.items()}
