"""The signal `confidence`, the rejection rule of CCAT (Stutz, Hein and Schiele, 2020)."""

from collections.abc import Iterator

from bater.models.margins import log_odds
from bater.signals.signal import Feature, Sample, Signal


class Confidence(Signal):
    """Computes the log odds against the predicted class, which rank images as their confidence does."""

    title = "confidence of the prediction"

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature("odds_against", -log_odds(sample.log_probabilities, sample.predicted))


SIGNAL = Confidence
