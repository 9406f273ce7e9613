"""Distances between samples of real numbers. Each row of a matrix is one sample, sorted."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence

from bater.signals.quantiles import sort_rows
from bater.signals.signal import Options

_CACHED_VALUES = 1 << 20
_KL_BINS = 32
# Spread evenly over the bins, so that a value where a reference has none costs a finite amount.
_KL_SMOOTHING = 1e-3


def wasserstein(samples: torch.Tensor, references: torch.Tensor) -> torch.Tensor:
    """Compute the exact 1-Wasserstein distance from each of N samples to each of R references, as N x R.

    It is the integral of the gap between two quantile functions, which for equal sizes is the mean
    absolute difference of the sorted values.
    """
    size, (count, reference_size) = samples.shape[1], references.shape
    if reference_size == size:
        return _l1(samples, references) / size
    if reference_size % size == 0:
        # Each value of the sample is matched with `ratio` consecutive values of the reference.
        ratio = reference_size // size
        interleaved = references.reshape(count, size, ratio).transpose(1, 2).reshape(count * ratio, size)
        return _l1(samples, interleaved).view(len(samples), count, ratio).mean(2) / size
    # Both functions are constant between these steps, counted in units of 1 / (size x reference_size).
    ends = torch.cat([torch.arange(1, size + 1) * reference_size, torch.arange(1, reference_size + 1) * size])
    ends = ends.unique().to(samples.device)
    widths = ends.diff(prepend=ends.new_zeros(1)).to(samples.dtype) / (size * reference_size)
    own, other = (ends - 1) // reference_size, (ends - 1) // size
    return _l1(samples[:, own] * widths, references[:, other] * widths)


def _l1(rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """Compute the L1 distance from each of `rows` to each of `others`.

    On a CPU, cdist does not use the vector units, and pieces that fit the cache take half its time.
    """
    step = _CACHED_VALUES // others.numel()
    if rows.device.type != "cpu" or rows.requires_grad or not step:
        return torch.cdist(rows, others, p=1)
    return torch.cat([(piece[:, None] - others).abs_().sum(2) for piece in rows.split(step)])


def histograms(samples: torch.Tensor, low: float, high: float) -> torch.Tensor:
    """Compute each row's smoothed histogram over [low, high], as N x bins, with rows that sum to 1.

    A value is shared between its two nearest bins, so that it has a gradient.
    """
    place = ((samples - low) * ((_KL_BINS - 1) / max(high - low, 1e-12))).clamp(0, _KL_BINS - 1)
    below = place.detach().nan_to_num().floor().clamp(max=_KL_BINS - 2)
    upper_share = place - below
    counts = samples.new_zeros(len(samples), _KL_BINS)
    counts = counts.scatter_add(1, below.long(), 1 - upper_share)
    counts = counts.scatter_add(1, below.long() + 1, upper_share)
    return counts / samples.shape[1] * (1 - _KL_SMOOTHING) + _KL_SMOOTHING / _KL_BINS


def _kl_to(references: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return a function that computes KL(sample || reference), from histograms over the same range."""
    low, high = float(references.min()), float(references.max())
    log_references = histograms(references, low, high).double().log()

    def divergence(samples: torch.Tensor) -> torch.Tensor:
        shares = histograms(samples, low, high).double()
        return ((shares * shares.log()).sum(1, keepdim=True) - shares @ log_references.T).to(samples.dtype)

    return divergence


class DistanceToClass:
    """Computes the distance from each of N sorted samples to the references of one class.

    `distance` is "wasserstein" or "kl". `reduce` takes the nearest reference ("min"), the mean over the
    references ("mean"), or all their values as one sample ("pooled").
    """

    def __init__(self, references: torch.Tensor, distance: str, reduce: str) -> None:
        if reduce == "pooled":
            references = sort_rows(references.reshape(1, -1))
        self.to_each = _kl_to(references) if distance == "kl" else partial(wasserstein, references=references)
        self.reduce = torch.amin if reduce == "min" else torch.mean

    def __call__(self, samples: torch.Tensor) -> torch.Tensor:
        return self.reduce(self.to_each(samples), dim=1)


def distance_to_own_class(
    by_class: Sequence[torch.Tensor], options: Options
) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """Return a function from N sorted samples and their N classes to the distances to those classes."""
    if options.traceable and options.distance == "wasserstein":
        return _WassersteinByLookup(by_class, options.reduce)
    to_class = [DistanceToClass(each, options.distance, options.reduce) for each in by_class]

    def distance(samples: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if options.traceable:  # a traced graph cannot group images by their class
            return torch.stack([each(samples) for each in to_class], 1).gather(1, labels[:, None])[:, 0]
        if len(labels) == 1:  # grouping would take as long as the distance
            return to_class[int(labels)](samples)
        labels, order = labels.sort(stable=True)
        classes, counts = (values.tolist() for values in labels.unique_consecutive(return_counts=True))
        groups = zip(classes, samples[order].split(counts), strict=True)
        return torch.cat([to_class[label](group) for label, group in groups])[order.argsort()]

    return distance


class _WassersteinByLookup:
    """Computes the Wasserstein distance to each sample's own class, by a look-up that a graph can trace."""

    def __init__(self, by_class: Sequence[torch.Tensor], reduce: str) -> None:
        if reduce == "pooled":
            # The distance to R pooled references is the mean of those to every R-th of their sorted values.
            by_class = [sort_rows(each.reshape(1, -1)).view(-1, len(each)).T for each in by_class]
        most = max(map(len, by_class))
        # A small class is filled up with copies, which change no minimum and get no weight in a mean.
        filled = torch.stack([each[torch.arange(most) % len(each)] for each in by_class])
        self.references = filled.mT.contiguous()  # classes x values x references, which sums fastest
        shares = [torch.full((len(each),), 1 / len(each)) for each in by_class]
        self.shares = None if reduce == "min" else pad_sequence(shares, batch_first=True)

    def __call__(self, samples: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        gaps = (self.references.index_select(0, labels) - samples[..., None]).abs()
        to_each = gaps.sum(1) / samples.shape[1]
        if self.shares is not None:
            return (to_each * self.shares.index_select(0, labels)).sum(1)
        return to_each.amin(1)
