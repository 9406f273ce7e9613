"""The Mahalanobis detector with its input step (Lee, Lee, Lee and Shin, 2018)."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bater.data.store import ImageTable
from bater.models.model import Model
from bater.models.tensors import to_unit_range
from bater.signals.batch import Batch
from bater.signals.signal import Feature, References, Sample, Signal, Summary
from bater.studies.baselines.embeddings import block_outputs, pool_to
from bater.studies.baselines.mahalanobis import RIDGES, RidgedGaussians

# The authors' candidates, on pixels in [0, 1].
STEPS = (0, 0.0005, 0.001, 0.0014, 0.002, 0.005, 0.01)


class MahalanobisStep(Signal):
    """Computes the distance of `Mahalanobis` at each block's output, after a step towards the nearest class.

    Tuned: the step, whether the predicted class stands in for the nearest after it, and whether the
    regression reads the distance or its logarithm. Each layer and step costs a pass, so one network is read.
    """

    title = "mahalanobis"
    needs_gradients = True
    default_layers = staticmethod(block_outputs)

    def summaries(self) -> dict[str, Summary]:
        return {"/stepped_distances": self._stepped_distances}

    def _stepped_distances(self, batch: Batch) -> torch.Tensor:
        """Compute the squared distance to each class after each step, as layers x STEPS x classes values.

        For each layer, the image moves against the sign of the gradient of its distance to the nearest class.
        As in the paper, it is not clipped.
        """
        with torch.inference_mode(False), torch.enable_grad():  # a scan switches gradients off
            point = batch.images.detach().clone().requires_grad_()
            signs = [
                torch.autograd.grad(squares.amin(1).sum(), point, retain_graph=True)[0].sign()
                for squares in _squares(batch, point, self.layers)
            ]
        unmoved, found = _squares(batch, batch.images, self.layers), []
        for layer, squares, sign in zip(self.layers, unmoved, signs, strict=True):
            found.append(squares)
            found += [_squares(batch, batch.images - step * sign, [layer])[0] for step in STEPS[1:]]
        return torch.cat(found, 1).float()

    @torch.no_grad()
    def fit_projections(
        self, model: Model, train: ImageTable, references: np.ndarray
    ) -> dict[str, torch.Tensor]:
        labels = torch.tensor(train.column("label")[references])
        batches = [
            _channel_means(model, to_unit_range(train.pixels(rows), model.device), self.layers)
            for rows in train.batches(model.batch_size(self.layers), references)
        ]
        projections = {}
        for layer, parts in zip(self.layers, zip(*batches, strict=True), strict=True):
            known = References(labels.to(model.device), {layer: torch.cat(parts)})
            gaussians = RidgedGaussians(known.by_class(layer))
            scale = gaussians.scales[RIDGES[0]]
            projections[f"{layer}/whitening"] = gaussians.axes * scale
            projections[f"{layer}/class_means"] = gaussians.means * scale
        return projections

    def features(self, sample: Sample) -> Iterator[Feature]:
        stored = sample.summaries["/stepped_distances"]
        squares = stored.unflatten(1, (len(self.layers), len(STEPS), -1))
        own = squares.take_along_dim(sample.predicted[:, None, None, None], 3)[..., 0]
        for which, to_class in {"nearest": squares.amin(3), "predicted": own}.items():
            for layer, by_step in zip(self.layers, to_class.unbind(1), strict=True):
                for step, square in zip(STEPS, by_step.unbind(1), strict=True):
                    yield Feature("mahalanobis", square, layer, f"{which},step={step:g}")
                    yield Feature("mahalanobis", square.log1p(), layer, f"{which},step={step:g},log")


def _channel_means(model: Model, images: torch.Tensor, layers: Sequence[str]) -> list[torch.Tensor]:
    outputs = model.run(model.predictors[:1], images, layers).outputs
    return [pool_to(outputs[layer], 1) for layer in layers]


def _squares(batch: Batch, images: torch.Tensor, layers: Sequence[str]) -> list[torch.Tensor]:
    """Compute for each layer the squared distances from `images` to the classes, as N x classes."""
    found = []
    for layer, means in zip(layers, _channel_means(batch.model, images, layers), strict=True):
        # Cloned, since autograd cannot keep a tensor that was made in inference mode.
        points = means.double() @ batch.projections[f"{layer}/whitening"].clone()
        found.append((points[:, None] - batch.projections[f"{layer}/class_means"]).square().sum(2))
    return found


SIGNAL = MahalanobisStep
