"""What every detector provides: the summaries that it needs, and features made from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import torch

from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Summary
from bater.settings import FeatureSettings, SampleSettings


class Method(ABC):
    """A regression on the features gives the score, so a method needs no threshold and no sign."""

    # With `detector.layers: auto`, how many of the sampled layers the score reads.
    layer_choice: ClassVar[Literal["few", "one", "all"]] = "few"

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        """Which layers to sample. They come with their sizes, in the order that they run, the logits last."""
        return list(candidates)

    @staticmethod
    @abstractmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> Sequence[Summary | Probe]:
        """What `features` reads of each image, and the `sample` stage must therefore store."""

    @classmethod
    def reference_summaries(
        cls, layers: Sequence[str], settings: SampleSettings
    ) -> Sequence[Summary | Probe]:
        """Those of `summaries` that the constructor reads of the references. Only these are stored."""
        return cls.summaries(layers, settings)

    @abstractmethod
    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None: ...

    @abstractmethod
    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        """One differentiable number an image under each name, "<layer>/<what>".

        An image's features must not depend on its batch. Unless all layers are always used, a layer's
        features must not depend on which others are. A feature of no one layer is called "/<what>".

        To have a value tuned, give a feature for each candidate, as "<layer>/<what>@<option>".
        Cross-validation keeps the features of one option, and those that have none.
        A feature of one channel is called "<layer>/<what>[<channel>]", and is fitted more cautiously.
        For `detector.rules: clean_only`, a higher value of any other feature should be more suspect.
        """


def layer_of(feature: str) -> str:
    return feature.rpartition("/")[0]


def option_of(feature: str) -> str:
    return feature.rpartition("/")[2].partition("@")[2]


def is_of_channel(feature: str) -> bool:
    return "[" in feature.rpartition("/")[2]
