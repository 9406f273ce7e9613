"""The signal `log_wasserstein`."""

from collections.abc import Iterator

from bater.signals.signal import Feature, References, Sample
from bater.signals.textures import end_of_first_block, floors_from
from bater.signals.wasserstein import Wasserstein


class LogWasserstein(Wasserstein):
    """Computes the logarithm of BATer's distance, in the early layer whose textures are read."""

    layer_choice = "all"
    default_layers = staticmethod(end_of_first_block)

    def fit(self, references: References) -> None:
        super().fit(references)
        self.floors = floors_from(references, self.layers)

    def features(self, sample: Sample) -> Iterator[Feature]:
        for layer, floor in self.floors.items():
            yield Feature("log_distance", (self.distance(sample, layer).clamp(min=0) + floor).log(), layer)


SIGNAL = LogWasserstein
