"""Candidate features that were tried for the combined detector. Their names start with `candidate_`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from bater.detectors.methods.combined import Combined
from bater.detectors.neighbours import Space, embedding
from bater.features.embedding import Embedding
from bater.features.quantiles import block_means, sort_rows
from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Projections, Summary
from bater.settings import FeatureSettings, SampleSettings

LEAST = 1e-4


@dataclass(frozen=True)
class ChannelQuantiles(Summary):
    """16 quantiles of each channel of a layer's output, averaged over the passes first."""

    kind = "channel_quantiles"

    def __call__(self, outputs: torch.Tensor, projections: Projections) -> torch.Tensor:
        channels = outputs.mean(1).flatten(2).flatten(0, 1).contiguous()
        return block_means(sort_rows(channels), 16).reshape(len(outputs), -1)


class WithCandidates(Combined):
    """The combined detector plus per-channel Wasserstein distances and nearest-neighbour distances."""

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        return [*Combined.wanted_layers(candidates), list(candidates)[len(candidates) * 5 // 9]]

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        early, middle = layers
        return [*Combined.summaries([early], settings), ChannelQuantiles(early), Embedding(middle)]

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        early, self.middle = layers
        super().__init__(references, [early], settings)
        self.column = ChannelQuantiles(early).column
        self.references = references
        self.space = Space(embedding(references, self.middle))

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        others = self.references.labels != sample.predicted[:, None]
        by_channel = torch.cdist(sample.summaries[self.column], self.references.summaries[self.column], p=1)
        apart = self.space(embedding(sample, self.middle))
        own, rival = (apart.masked_fill(mask, torch.inf).amin(1) for mask in (others, ~others))
        return super().features(sample) | {
            "/candidate_channel_wasserstein": (
                by_channel.masked_fill(others, torch.inf).amin(1) + LEAST
            ).log(),
            "/candidate_neighbours_own": (own + LEAST).log(),
            "/candidate_neighbours_rival": ((own + LEAST) / (rival + LEAST)).log(),
        }
