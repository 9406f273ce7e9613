"""The signal `log_margin`."""

from collections.abc import Iterator

from bater.models.margins import margin
from bater.signals.signal import FLOOR, Feature, Sample, Signal


class LogMargin(Signal):
    """Computes the negative logarithm of the margin, `log_doubt`. It is high for the near ties of C&W."""

    title = "margin of the prediction"

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("log_doubt", -(margin(sample.log_probabilities) + FLOOR).log())


SIGNAL = LogMargin
