"""The signal `entropy`."""

from collections.abc import Iterator

from bater.models.margins import entropy_parts
from bater.signals.signal import Feature, Sample, Signal, Summary

ENTROPY_FLOOR = 1e-4


class Entropy(Signal):
    """Computes the log of the passes' mean entropy. Its summary holds their mutual information too."""

    title = "predictive entropy"
    reads_passes = True

    def summaries(self) -> dict[str, Summary]:
        return {"/entropy": lambda batch: entropy_parts(batch.passes.logits).float()}

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("entropy_expected", (sample.summaries["/entropy"][:, 0] + ENTROPY_FLOOR).log())


SIGNAL = Entropy
