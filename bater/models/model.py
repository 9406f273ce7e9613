"""`Model`, a classifier as a detector runs it: networks with fixed weights, from pixels to a prediction."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import torch
from torch import nn
from torch.nn.functional import interpolate

from bater.core.seeds import step_seed
from bater.models.bayesian import BayesianNetwork
from bater.models.classifier import Classifier
from bater.models.layers import layer_shapes, tapped
from bater.models.precision import repeatable_kernels

# The names of a detector's models.
CLASSIFIER, SECOND = "classifier", "second"
# A CPU is fastest on batches that fit its cache, and a GPU on few large ones.
_TAPPED_BYTES = {"cpu": 128 << 20, "cuda": 1 << 30}
_LARGEST_BATCH = {"cpu": 128, "cuda": 1024}


class Run(NamedTuple):
    """Holds the logits, networks x N x classes, and each layer's outputs, N x networks x its shape.

    `labels` has a multi-label model's probabilities, N x labels.
    """

    logits: torch.Tensor
    outputs: dict[str, torch.Tensor]
    labels: torch.Tensor | None = None


def log_predictive(logits: torch.Tensor) -> torch.Tensor:
    """Compute the log of the mean softmax over the first axis. A mean of logits would be another model."""
    return logits.log_softmax(-1).logsumexp(0) - math.log(len(logits))


class Model(nn.Module):
    """Maps images in [0, 1] to log probabilities, N x classes, and offers its gradients, layers and weights.

    `passes` are the networks under each weight draw, or just one network. The prediction is their mean,
    unless there is an `original`: the user's own network, which then predicts alone. `spec` holds the
    classes and the preprocessing.
    """

    def __init__(self, passes: Sequence[Classifier], original: Classifier | None = None) -> None:
        super().__init__()
        self.spec, self.task = passes[0].spec, passes[0].task
        self.passes, self.original = list(passes), original
        self.predictors = self.passes if original is None else [original]
        self.members = nn.ModuleList(passes)
        self.eval().requires_grad_(False)

    @classmethod
    def draw(cls, network: BayesianNetwork, passes: int, seed: int) -> Self:
        """Draw the weights of each pass. Pass i always gets the same draw, however many passes there are."""
        count = passes if network.names else 1  # all passes of the deterministic baseline are the same
        generators = [torch.Generator().manual_seed(step_seed(seed, f"pass/{i}")) for i in range(count)]
        drawn = [network.fixed(network.draw(generator)) for generator in generators]
        return cls(drawn, network.fixed({}) if network.spec.mode == "unchanged" else None)

    def train(self, mode: bool = True) -> Self:
        # Wrappers such as ART switch modes. Batch statistics would make a verdict depend on its batch.
        return super().train(False)

    @property
    def device(self) -> torch.device:
        return self.passes[0].device

    @cached_property
    def layer_shapes(self) -> dict[str, torch.Size]:
        """The shape of each layer's output for one image, in the order that the layers finish."""
        return layer_shapes(self.passes[0])

    @cached_property
    def layer_sizes(self) -> dict[str, int]:
        """The number of values that each layer outputs for one image, in the order that the layers finish."""
        return {layer: shape.numel() for layer, shape in self.layer_shapes.items()}

    def batch_size(self, layers: Sequence[str]) -> int:
        """Return the batch size at which these layers' activations fit in a fixed amount of memory."""
        sizes, kind = self.layer_sizes, self.device.type
        values = len(self.passes) * sum(sizes[layer] for layer in layers) + max(sizes.values())
        return max(1, min(_LARGEST_BATCH[kind], _TAPPED_BYTES[kind] // (4 * values)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return log_predictive(self.logits(images))

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        """Compute the logits of each network that takes part in the prediction, as networks x N x classes."""
        return self.run(self.predictors, images).logits

    def run(self, networks: Sequence[Classifier], images: torch.Tensor, layers: Sequence[str] = ()) -> Run:
        """Run some of the model's networks, and keep the outputs of the named layers."""

        def keep(kept: dict[str, torch.Tensor], layer: str, output: torch.Tensor) -> None:
            kept[layer] = output.clone()  # a layer that runs several times is kept from its last call

        logits: list[torch.Tensor] = []
        outputs: list[dict[str, torch.Tensor]] = [{} for _ in networks]
        with repeatable_kernels(images.device):
            for network, kept in zip(networks, outputs, strict=True):
                with tapped(network.body, layers, partial(keep, kept)):
                    own = network.own_logits(images) if self.spec.multi_label else None
                    logits.append(network(images) if own is None else network.class_logits(own))
        # Reshaped, since with one image a network's `squeeze()` takes the batch's axis too.
        shapes = {layer: (len(images), *self.layer_shapes[layer]) for layer in layers}
        by_layer = {
            layer: _stack([kept.pop(layer).reshape(shape) for kept in outputs])
            for layer, shape in shapes.items()
        }
        return Run(torch.stack(logits), by_layer, None if own is None else own.sigmoid())


def _stack(outputs: list[torch.Tensor]) -> torch.Tensor:
    """Stack one layer's outputs along a new second axis. Keeping their layout makes it a plain copy."""
    if len(outputs) == 1:
        return outputs[0][:, None]
    if outputs[0].ndim == 4 and outputs[0].is_contiguous(memory_format=torch.channels_last):
        return torch.stack([each.movedim(1, -1) for each in outputs], 1).movedim(-1, 2)
    return torch.stack(outputs, 1)


def draw_models(network: BayesianNetwork, passes: int, seed: int) -> dict[str, Model]:
    """Return a detector's models by name: the classifier with its passes, and any second network."""
    second = {} if network.second is None else {SECOND: Model([network.second])}
    return {CLASSIFIER: Model.draw(network, passes, seed), **second}


def at_size(images: torch.Tensor, shape: tuple[int, int, int]) -> torch.Tensor:
    """Resize the images to the height and width of `shape`."""
    if images.shape[2:] == shape[1:]:
        return images
    return interpolate(images, shape[1:], mode="bilinear", antialias=True)
