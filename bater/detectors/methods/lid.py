"""Local intrinsic dimensionality (Ma and others, 2018)."""

from collections.abc import Sequence

import torch

from bater.detectors.neighbours import NeighbourMethod, Space, embedding
from bater.features.sampler import References, Sample
from bater.settings import FeatureSettings

# The values of k to try with each size of batch. The first row is the authors'.
NEIGHBOURS = {100: (20, 10, *range(30, 100, 10)), 1000: (10, 20, 50, 90), 4000: (10, 20, 50, 90)}
# Neighbours that are all equally far would give an infinite dimension.
MOST_DIMENSIONS = 1000


class Lid(NeighbourMethod):
    """For each layer, -k / sum of log(r_i / r_k), over the k least distances r to a batch of references.

    The batch's size and k are tuned. Unlike in the paper, the batch is fixed and made of training images,
    so it never holds the image's own source, and a layer is pooled to a bounded size.
    """

    layer_choice = "all"

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        self.spaces = {layer: Space(embedding(references, layer)) for layer in layers}
        by_class = references.labels.argsort(stable=True)
        self.batches = {}
        for size in NEIGHBOURS:  # evenly spaced, so that each class has its share
            count = min(size, len(by_class))
            self.batches[size] = by_class[
                torch.arange(count, device=by_class.device) * len(by_class) // count
            ]

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        features = {}
        for layer, space in self.spaces.items():
            distances = space(embedding(sample, layer))
            for size, batch in self.batches.items():
                most = min(max(NEIGHBOURS[size]), len(batch))
                logs = distances[:, batch].topk(most, largest=False).values.log()
                for k in NEIGHBOURS[size]:
                    growth = logs[:, min(k, most) - 1] - logs[:, :k].mean(1)
                    features[f"{layer}/lid@k={k},batch={size}"] = 1 / growth.clamp_min(1 / MOST_DIMENSIONS)
        return features


METHOD = Lid
