"""The signal `photo_textures`."""

from collections.abc import Iterator

from bater.signals.signal import FLOOR, Feature, Sample, Signal, Summary, for_layers
from bater.signals.textures import end_of_first_block, texture_features, textures


class PhotoTextures(Signal):
    """Computes the features of `textures` from the predicting network, with no references or passes."""

    title = "texture"
    default_layers = staticmethod(end_of_first_block)

    def summaries(self) -> dict[str, Summary]:
        return for_layers(
            self.layers, "textures", lambda batch, layer: textures(batch.by_channel(batch.prediction, layer))
        )

    def features(self, sample: Sample) -> Iterator[Feature]:
        for layer in self.layers:
            summary = sample.summaries[f"{layer}/textures"]
            yield from texture_features(summary, layer, FLOOR * summary.chunk(3, 1)[1].mean(1, keepdim=True))


SIGNAL = PhotoTextures
