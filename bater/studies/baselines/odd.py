"""The odds are odd (Roth, Kilcher and Hofmann, 2019)."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np
import torch
from scipy.special import ndtri
from torch.utils.checkpoint import checkpoint

from bater.models.precision import repeatable_kernels
from bater.signals.batch import Batch
from bater.signals.signal import Feature, References, Sample, Signal, Summary

KINDS = ("normal", "uniform", "sign")
SIZES = (0.003, 0.005, 0.008, 0.03, 0.1, 0.3)
# The sizes that the regression may read together.
OPTIONS = {
    "authors": SIZES[:3],
    "large": SIZES[3:],
    "all": SIZES,
    **{f"size={size}": (size,) for size in SIZES},
}
_LEAST_VARIANCE = 1e-12


@lru_cache(maxsize=2)
def noise_patterns(shape: tuple[int, ...], draws: int) -> np.ndarray:
    """Return fixed noise of unit scale, KINDS x draws x shape. The draws come in opposite pairs."""
    pairs = math.ceil(draws / 2)
    # From a hash, because no library promises the same random numbers in its next version.
    stream = hashlib.shake_256(b"odd").digest(2 * pairs * len(KINDS) * math.prod(shape))
    levels = (np.frombuffer(stream, "<u2").reshape(pairs, len(KINDS), *shape) + 0.5) / 2**16
    halves = np.stack([ndtri(levels[:, 0]), 2 * levels[:, 1] - 1, np.sign(levels[:, 2] - 0.5)])
    return np.stack([halves, -halves], 2, dtype=np.float32).reshape(len(KINDS), -1, *shape)[:, :draws]


def logit_shifts(batch: Batch, draws: int, sizes: Sequence[float]) -> torch.Tensor:
    """Compute the mean change of one network's logits under noise, as sizes x KINDS x classes values."""
    images, network = batch.images, batch.model.predictors[0]
    patterns = images.new_tensor(noise_patterns(tuple(images.shape[1:]), draws))

    def summed_logits(clean: torch.Tensor, noise: torch.Tensor, size: float) -> torch.Tensor:
        with repeatable_kernels(images.device):  # the backward pass calls this again
            found = network((clean[:, None] + size * noise).clamp(0, 1).flatten(0, 1))
        return found.unflatten(0, (len(clean), -1)).double().sum(1)

    def mean_logits(noise: torch.Tensor, size: float) -> torch.Tensor:
        parts = noise.split(max(1, batch.model.batch_size([]) // len(images)))
        if images.requires_grad and torch.is_grad_enabled():
            # The activations of hundreds of copies would not fit in memory, so backward remakes them.
            sums = [checkpoint(summed_logits, images, part, size, use_reentrant=False) for part in parts]
        else:
            sums = [summed_logits(images, part, size) for part in parts]
        return torch.stack(sums).sum(0) / len(noise)

    noisy = torch.stack([mean_logits(noise, size) for size in sizes for noise in patterns], 1)
    return (noisy - network(images)[:, None]).flatten(1).float()


class Odd(Signal):
    """Computes for each noise the maximum over classes z of (g_cz - mean_cz) / deviation_cz.

    Here c is the predicted class, g_cz is the mean change of logit_z - logit_c under the noise, and its
    mean and deviation are those among the references of class c. Which sizes of noise to use is tuned.
    So is what joins the noises: the regression, or the authors' mean before the maximum.

    There are `sample.noise_draws` fixed draws, where the authors take 256 fresh ones. They come in opposite
    pairs, which cancels the first-order error of a few.
    """

    title = "odds under noise"
    sizes: ClassVar[tuple[float, ...]] = SIZES

    def summaries(self) -> dict[str, Summary]:
        return {"/shifts": partial(logit_shifts, draws=self.options.noise_draws, sizes=self.sizes)}

    reference_summaries = summaries

    def fit(self, references: References) -> None:
        odds = self._log_odds(references, references.labels)
        by_class = [odds[references.labels == label] for label in range(odds.shape[2])]
        self.means = torch.stack([rows.mean(0) for rows in by_class])
        squares = torch.stack([(rows - rows.mean(0)).square().sum(0) for rows in by_class])
        counts = odds.new_tensor([len(rows) for rows in by_class])[:, None, None]
        # One more reference of typical deviation, for a class that has too few to show its own.
        typical = squares.sum((0, 2), keepdim=True) / (len(odds) * (odds.shape[2] - 1))
        self.deviations = ((squares + typical) / counts + _LEAST_VARIANCE).sqrt()

    def features(self, sample: Sample) -> Iterator[Feature]:
        predicted = sample.predicted
        scores = (self._log_odds(sample, predicted) - self.means[predicted]) / self.deviations[predicted]
        own = predicted[:, None, None] == torch.arange(scores.shape[2], device=scores.device)
        scores = scores.masked_fill(own, -torch.inf).unflatten(1, (len(self.sizes), len(KINDS)))
        highest = scores.amax(3)
        for option, sizes in OPTIONS.items():
            if set(sizes) <= set(self.sizes):
                places = [self.sizes.index(size) for size in sizes]
                for size, place in zip(sizes, places, strict=True):
                    for kind, values in zip(KINDS, highest[:, place].unbind(1), strict=True):
                        yield Feature(f"{kind}_{size}", values, option=option)
                yield Feature("odds", scores[:, places].mean((1, 2)).amax(1), option=f"{option},mean")

    def _log_odds(self, source: References | Sample, classes: torch.Tensor) -> torch.Tensor:
        """Return each logit's shift less that of the image's class, as N x noises x classes."""
        shifts = source.summaries["/shifts"].unflatten(1, (len(self.sizes) * len(KINDS), -1))
        return shifts - shifts.take_along_dim(classes.long()[:, None, None], 2)


SIGNAL = Odd
