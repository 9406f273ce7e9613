"""The signal `noisy_passes`."""

from collections.abc import Callable, Iterator
from itertools import cycle

import torch

from bater.signals.batch import Batch
from bater.signals.second_network import agreement_features
from bater.signals.signal import Feature, Sample, Signal, Summary
from bater.signals.transforms import shift, shrink, smooth

# Pass i applies transform i. Each keeps the size, which some networks insist on.
PASS_TRANSFORMS: list[Callable[[torch.Tensor], torch.Tensor]] = [
    lambda images: images.flip(3),
    lambda images: shift(shift(images)),
    smooth,
    shrink,
]


class NoisyPasses(Signal):
    """Compares the prediction with that of each noisy copy of the model on a transformed image.

    The first pass sees the mirror image. Attacks rarely survive both changes.
    """

    title = "noisy passes' opinion"
    reads_passes = True

    def summaries(self) -> dict[str, Summary]:
        return {"/passes": _transformed_passes}

    def features(self, sample: Sample) -> Iterator[Feature]:
        by_pass = sample.summaries["/passes"].split(sample.log_probabilities.shape[1], 1)
        for number, logits in enumerate(by_pass, 1):
            yield from agreement_features(f"pass{number}", sample, logits)


def _transformed_passes(batch: Batch) -> torch.Tensor:
    pairs = zip(batch.model.passes, cycle(PASS_TRANSFORMS))
    return torch.cat([network(transform(batch.images)) for network, transform in pairs], 1)


SIGNAL = NoisyPasses
