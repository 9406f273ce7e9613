"""Kernel density and Bayesian uncertainty (Feinman, Curtin, Shintre and Gardner, 2017)."""

from collections.abc import Iterator, Mapping

import torch

from bater.signals.batch import Batch
from bater.signals.signal import Feature, References, Sample, Summary
from bater.studies.baselines.neighbours import NeighbourSignal, Space

# In units of the references' spread. The least acts like a nearest neighbour, the greatest like a mean.
BANDWIDTHS = (0.2, 0.02, 0.05, 0.1, 0.5, 1.0)
LEAST_VARIANCE = 1e-30


def uncertainty(batch: Batch) -> torch.Tensor:
    """Compute the variance of the softmax over the passes, summed over the classes."""
    # In float32 a confident prediction is exactly 1, or one rounding step from it.
    return batch.passes.logits.double().softmax(2).var(0, correction=0).sum(1, keepdim=True).float()


class KernelDensity(NeighbourSignal):
    """Computes the kernel density of a late layer under the predicted class, and the passes' variance.

    `rarity` is -log mean exp(-d^2 / 2 h^2) over the references of the predicted class, at distances d. The
    bandwidth h is tuned. Unlike in the paper, the passes are the network's weight draws and not 50 dropout
    masks, so with one pass the uncertainty is 0. The regression gets the uncertainty's logarithm too, and
    either of the two layers before the last hidden one may be chosen in that layer's place.
    """

    title = "rarity"
    layer_choice = "one"

    @staticmethod
    def default_layers(candidates: Mapping[str, int]) -> list[str]:
        return list(candidates)[-4:-1] or list(candidates)

    def summaries(self) -> dict[str, Summary]:
        return super().summaries() | {"/uncertainty": uncertainty}

    def reference_summaries(self) -> dict[str, Summary]:
        return super().summaries()

    def fit(self, references: References) -> None:
        self.labels = references.labels
        self.spaces = {layer: Space(references.summaries[f"{layer}/embedding"]) for layer in self.layers}

    def features(self, sample: Sample) -> Iterator[Feature]:
        own = self.labels == sample.predicted[:, None]
        log_count = own.sum(1).float().log()
        for layer, space in self.spaces.items():
            squares = space(sample.summaries[f"{layer}/embedding"]).square().masked_fill(~own, torch.inf)
            for bandwidth in BANDWIDTHS:
                log_sum = (squares / (-2 * bandwidth**2)).logsumexp(1)
                yield Feature("rarity", log_count - log_sum, layer, f"h={bandwidth}")
        variance = sample.summaries["/uncertainty"][:, 0]
        yield Feature("uncertainty", variance, title="uncertainty")
        yield Feature("log_uncertainty", (variance + LEAST_VARIANCE).log(), title="uncertainty")


SIGNAL = KernelDensity
