"""What every detector provides: the summaries that it needs, and features made from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from bater.activations.sampler import References, Sample
from bater.activations.summaries import Summary
from bater.settings import FeatureSettings, SampleSettings


class Method(ABC):
    """A regression on the features gives the score, so a method needs no threshold and no sign."""

    @staticmethod
    @abstractmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary]:
        """What `sample` must keep, of images and references alike."""

    @abstractmethod
    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None: ...

    @abstractmethod
    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        """One differentiable number an image under each name, "<layer>/<what>".

        An image's features must not depend on its batch, nor a layer's on which other layers are in use.
        """


def layer_of(feature: str) -> str:
    return feature.rpartition("/")[0]
