"""Clean images that the detector accepts, for an attack to start from or to imitate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import per_image
from bater.attacks.preprocessing import resized_like
from bater.data.arrays import to_unit_range
from bater.data.store import FIT, ImageTable
from bater.detectors.defended import DefendedClassifier

_MOST_IMAGES = 2000
_MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Guides:
    images: torch.Tensor
    labels: torch.Tensor

    @classmethod
    def from_fitting_split(cls, detector: DefendedClassifier, clean: ImageTable) -> Self:
        """Those that are classified correctly and not flagged."""
        fitting = clean.column("side") == FIT
        most = max(1, min(_MOST_IMAGES, _MOST_BYTES // (4 * math.prod(clean.info.shape))))
        rows = next(clean.batches(most, fitting, files=False), clean.file.schema_arrow.empty_table())
        pixels, labels = clean.pixels(rows), rows["label"].to_numpy().astype(np.int64)
        verdicts = detector.scan(pixels)
        accepted, device = (verdicts.label == labels) & ~verdicts.flagged, detector.device
        return cls(to_unit_range(pixels[accepted], device), torch.from_numpy(labels[accepted]).to(device))

    def distances(self, ball: Ball) -> torch.Tensor:
        """N x guides: how far each guide lies outside each image's ball, summed over its pixels."""
        # A served model's guides are its inputs, which are smaller than the photos under attack.
        low, high = (resized_like(bound, self.images).flatten(1) for bound in (ball.low, ball.high))
        guides = self.images.flatten(1)
        both = torch.cdist(low, guides, p=1) + torch.cdist(high, guides, p=1)
        return (both - (high - low).sum(1, keepdim=True)) / 2

    def near(self, ball: Ball, classes: torch.Tensor, among: int) -> torch.Tensor:
        """For each image, one of the `among` nearest guides of its given class. With none, a random point."""
        if not len(self.images):
            return ball.random()
        other = self.labels != classes[:, None]
        order = self.distances(ball).masked_fill(other, torch.inf).argsort(dim=1, stable=True)
        choices = (~other).sum(1).clamp(max=among)
        place = (torch.rand(len(classes), device=classes.device) * choices).long()
        found = resized_like(self.images[order.gather(1, place[:, None])[:, 0]], ball.clean)
        return torch.where(per_image(choices > 0), found, ball.random())
