"""The signal `logit_spread`."""

from collections.abc import Iterator

import torch

from bater.signals.signal import FLOOR, Feature, Sample, Signal


class LogitSpread(Signal):
    """Computes the log L2 norm of the centred logits, which a strong attack inflates."""

    title = "margin of the prediction"

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("logit_spread", (centre(sample.log_probabilities).norm(dim=1) + FLOOR).log())


def centre(logits: torch.Tensor) -> torch.Tensor:
    """Subtract from each row of logits its mean."""
    return logits - logits.mean(1, keepdim=True)


SIGNAL = LogitSpread
