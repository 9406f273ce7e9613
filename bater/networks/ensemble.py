"""The deployed classifier: a fixed draw of the weights for each pass."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import torch
from torch import nn

from bater.core.precision import repeatable_kernels
from bater.core.seeds import step_seed
from bater.networks.bayesian import BayesianNetwork
from bater.networks.classifier import Classifier
from bater.networks.taps import layer_shapes, tapped

# A CPU is fastest on batches that fit its cache, and a GPU on few large ones.
_TAPPED_BYTES = {"cpu": 128 << 20, "cuda": 1 << 30}
_LARGEST_BATCH = {"cpu": 128, "cuda": 1024}


def log_predictive(logits: torch.Tensor) -> torch.Tensor:
    """The log of the mean softmax over the first axis. Averaging the logits would be another model."""
    return logits.log_softmax(-1).logsumexp(0) - math.log(len(logits))


class Ensemble(nn.Module):
    """Networks with fixed weights that map images in [0, 1] to log predictive probabilities, N x classes.

    The prediction is the mean over `members`, unless there is an `original`: the user's own network, which
    then predicts alone while the members serve the detector. So does `second`, a served model's small
    second network.
    """

    def __init__(
        self,
        members: Sequence[Classifier],
        original: Classifier | None = None,
        second: Classifier | None = None,
    ) -> None:
        super().__init__()
        self.spec = members[0].spec
        self.members = nn.ModuleList(members)
        self.original = original
        self.second = second
        self.eval().requires_grad_(False)

    @classmethod
    def draw(cls, network: BayesianNetwork, passes: int, seed: int) -> Self:
        """Draw one member for each pass. Pass i always gets the same draw, however many passes there are."""
        count = passes if network.names else 1  # all passes of the deterministic baseline are the same
        generators = [torch.Generator().manual_seed(step_seed(seed, f"pass/{i}")) for i in range(count)]
        members = [network.fixed(network.draw(generator)) for generator in generators]
        return cls(members, network.fixed({}) if network.spec.mode == "unchanged" else None, network.second)

    def train(self, mode: bool = True) -> Self:
        # Wrappers such as ART switch modes. Batch statistics would make a verdict depend on its batch.
        return super().train(False)

    @property
    def passes(self) -> list[Classifier]:
        """The members as a typed list, one for each pass."""
        return [member for member in self.members if isinstance(member, Classifier)]

    @property
    def predictors(self) -> list[Classifier]:
        """The networks whose mean is the prediction."""
        return self.passes if self.original is None else [self.original]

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
        """How many images' activations of these layers fit in a fixed amount of memory."""
        values = len(self.members) * sum(self.layer_sizes[layer] for layer in layers) + max(
            self.layer_sizes.values()
        )
        kind = self.device.type
        return max(1, min(_LARGEST_BATCH[kind], _TAPPED_BYTES[kind] // (4 * values)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return log_predictive(self.logits(images))

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        """The logits of each network that takes part in the prediction, as networks x N x classes."""
        with repeatable_kernels(images.device):
            return torch.stack([predictor(images) for predictor in self.predictors])

    def observe(
        self, images: torch.Tensor, layers: Sequence[str]
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """The log probabilities, and each named layer's outputs as N x passes x the layer's own shape."""
        prediction, _, outputs = self.observe_passes(images, layers)
        return prediction, outputs

    def observe_passes(
        self, images: torch.Tensor, layers: Sequence[str], predictors_only: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
        """The log probabilities, the logits as passes x N x classes, and layer outputs as in `observe`.

        With `predictors_only`, an `original` is the one pass, and the members are not run.
        """
        passes = self.predictors if predictors_only else self.passes
        outputs: dict[str, torch.Tensor] = {}
        lone_shapes = self.layer_shapes if len(images) == 1 else {}

        def keep(number: int, layer: str, output: torch.Tensor) -> None:
            shape = lone_shapes.get(layer)
            if shape is not None and output.ndim <= len(shape) and output.numel() == shape.numel():
                output = output.reshape(1, *shape)  # the network's `squeeze()` took the batch's axis too
            # A layer that runs several times is kept from its last call, which alone sets the shape.
            if number == 0:
                outputs[layer] = _empty_for_passes(output, len(passes))
            if outputs[layer].shape[2:] == output.shape[1:]:
                outputs[layer][:, number] = output

        logits = []
        with repeatable_kernels(images.device):
            for number, member in enumerate(passes):
                with tapped(member.body, layers, partial(keep, number)):
                    logits.append(member(images))
        stacked = torch.stack(logits)
        prediction = log_predictive(stacked) if predictors_only or self.original is None else self(images)
        return prediction, stacked, {layer: outputs[layer] for layer in layers}


def _empty_for_passes(output: torch.Tensor, passes: int) -> torch.Tensor:
    """An empty N x passes x ... tensor in the output's memory layout, so that filling it is a plain copy."""
    count, *shape = output.shape
    if output.ndim == 4 and output.is_contiguous(memory_format=torch.channels_last):
        return output.new_empty(count, passes, *shape[1:], shape[0]).movedim(-1, 2)
    return output.new_empty(count, passes, *shape)
