"""The signal `mutual_information`."""

from collections.abc import Iterator

from bater.signals.entropy import ENTROPY_FLOOR, Entropy
from bater.signals.signal import Feature, Sample


class MutualInformation(Entropy):
    """Computes the log of what the passes' disagreement adds to their mean entropy."""

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("entropy_information", (sample.summaries["/entropy"][:, 1] + ENTROPY_FLOOR).log())


SIGNAL = MutualInformation
