"""The signal `margin`, which alone makes the detector for hardened networks."""

from collections.abc import Iterator

from bater.models.margins import margin
from bater.signals.signal import Feature, Sample, Signal


class Margin(Signal):
    """Computes the negative margin, `doubt`: the second highest log probability less the highest.

    An attack that fools a hardened network has little budget left to make it confident. On any other network
    PGD leaves a huge margin, so this signal alone is of no use there.
    """

    title = "margin of the prediction"

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("doubt", -margin(sample.log_probabilities))


SIGNAL = Margin
