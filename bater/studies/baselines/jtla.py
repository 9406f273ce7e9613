"""Joint statistical testing across layers (Raghuram, Chandrasekaran, Jha and Banerjee, 2021)."""

import math
from collections.abc import Iterator
from typing import ClassVar

import torch

from bater.signals.batch import Batch
from bater.signals.signal import Feature, References, Sample, Summary
from bater.studies.baselines.neighbours import NeighbourSignal, Votes, depths, straight_through

# Times the authors' k, which is the number of references to the power 0.4.
K_FACTORS = (1, 0.1, 0.3, 3)
# Added to each class's count, so that no neighbour is impossible.
PRIOR_COUNT = 0.5
# What the authors' code puts in place of a p-value of 0.
LEAST_P = 1e-16
_ROWS_AT_ONCE = 512
# Equal counts must tie, in whatever order their terms were summed.
_TIE = 1e-9


def prediction(batch: Batch) -> torch.Tensor:
    """Return the predicted class as N x 1, since references do not otherwise keep it."""
    return batch.log_probabilities.argmax(1, keepdim=True).float()


class CountTest:
    """A test of whether class counts, N x layers x classes, are like those of one group of references."""

    def __init__(self, counts: torch.Tensor) -> None:
        totals = counts.sum(0) + PRIOR_COUNT
        self.log_shares = (totals / totals.sum(1, keepdim=True)).log()
        self.known = self.deviance(counts).T.contiguous()
        self.highest = self.known.amax(1)
        self.scale = self.known.mean(1) + 1

    def deviance(self, counts: torch.Tensor) -> torch.Tensor:
        """Compute the test statistic T of each image in each layer, as N x layers."""
        shares = counts / counts.sum(2, keepdim=True)
        return (counts * (shares.clamp_min(1e-30).log() - self.log_shares)).sum(2)

    def log_p(self, counts: torch.Tensor, smooth: torch.Tensor | None) -> dict[str, torch.Tensor]:
        """Compute the log p-values, N x layers x layers, under the tails "flat", "falling" and "authors".

        An entry is that of a pair of layers, and the diagonal holds each layer alone. `smooth` counts, if
        given, supply the gradient.
        """
        deviance = self.deviance(counts)
        as_high = (self.known >= deviance[..., None] - _TIE).float()
        both, known = as_high @ as_high.mT, self.known.shape[1]
        flat = ((1 + both) / (1 + known)).double().log()
        authors = (both / known).double().clamp_min(LEAST_P).log()
        if smooth is not None:
            slope = -_in_pairs((self.deviance(smooth) / self.scale).log1p())
            flat, authors = straight_through(flat, slope), straight_through(authors, slope)
        beyond = (deviance - self.highest).relu() / self.scale
        return {"flat": flat, "falling": flat - _in_pairs(beyond.log1p()), "authors": authors}


def _in_pairs(values: torch.Tensor) -> torch.Tensor:
    return torch.maximum(values[:, :, None], values[:, None, :])


class Jtla(NeighbourSignal):
    """Computes the maximum over j != c of L_true(j) - L_predicted(c), where c is the predicted class.

    In each layer, the class counts n of the k nearest references by cosine give T = sum n log(n / k pi).
    The shares pi, and the values that T is ranked among, come from the references of one true or one
    predicted class, each left out of its own neighbours. L sums log p over layers and pairs of layers.

    Tuned: k, which layers to combine, and the tail. Past the highest known T, the authors' p drops to
    LEAST_P. Our references are training images, which clean images often pass, so p may instead stay flat,
    or go on falling as 1 / T. The gradient is that of smooth counts. A layer is pooled, where `jtla_npp`
    projects it.
    """

    title = "jtla"
    # Only so many references of a class are scored against the rest: the time grows with their product.
    most_scored: ClassVar[int | None] = 400

    def embeddings(self) -> dict[str, Summary]:
        """Declare the summaries in which neighbours are counted, from the input to the logits."""
        return super().summaries()

    def summaries(self) -> dict[str, Summary]:
        return self.embeddings() | {"/prediction": prediction}

    def fit(self, references: References) -> None:
        labels = references.labels
        ks = [math.ceil(factor * len(labels) ** 0.4) for factor in K_FACTORS]
        self.votes = {name: Votes(references.summaries[name], labels, ks) for name in self.embeddings()}
        classes = range(int(labels.max()) + 1)
        scored = torch.cat([(labels == label).nonzero()[: self.most_scored, 0] for label in classes])
        by_k = torch.cat([self._left_out(references, rows) for rows in scored.split(_ROWS_AT_ONCE)], 1)
        predictions = references.summaries["/prediction"][scored, 0]
        true = [labels[scored] == label for label in classes]
        # A class that is never predicted borrows the references that should have been.
        predicted = [rows if (rows := predictions == label).any() else true[label] for label in classes]
        self.true_tests = [[CountTest(counts[rows]) for rows in true] for counts in by_k]
        self.predicted_tests = [[CountTest(counts[rows]) for rows in predicted] for counts in by_k]

    def _left_out(self, references: References, rows: torch.Tensor) -> torch.Tensor:
        """Count these references' neighbours, each leaving itself out, as ks x N x layers x classes."""
        counts = []
        for column, votes in self.votes.items():
            distances = votes.space(references.summaries[column][rows])
            counts.append(votes.counts(distances.scatter_(1, rows[:, None], torch.inf)))
        return torch.stack(counts, 2).double()

    def features(self, sample: Sample) -> Iterator[Feature]:
        exact, smooth = [], []
        for column, votes in self.votes.items():
            distances = votes.space(sample.summaries[column])
            exact.append(votes.counts(distances))
            if distances.requires_grad:
                smooth.append(votes.smooth_counts(distances))
        predicted = sample.predicted[:, None]
        for place, factor in enumerate(K_FACTORS):
            counts = torch.stack([of_layer[place] for of_layer in exact], 1).double()
            soft = torch.stack([of_layer[place] for of_layer in smooth], 1).double() if smooth else None
            own = _fisher(self.predicted_tests[place], counts, soft)
            for option, sums in _fisher(self.true_tests[place], counts, soft).items():
                rival = sums.scatter(1, predicted, -torch.inf).amax(1)
                score = rival - own[option].gather(1, predicted)[:, 0]
                yield Feature("jtla", score.float(), option=f"k=x{factor},{option}")


def _fisher(
    tests: list[CountTest], counts: torch.Tensor, smooth: torch.Tensor | None
) -> dict[str, torch.Tensor]:
    """Compute Fisher's sum of log p-values, L, as N x classes, for each choice of layers and tail."""
    sums: dict[str, list[torch.Tensor]] = {}
    for test in tests:
        for tail, log_p in test.log_p(counts, smooth).items():
            for depth, kept in depths(counts.shape[1]).items():
                total = log_p[:, kept, kept].triu().sum((1, 2))
                sums.setdefault(f"layers={depth},tail={tail}", []).append(total)
    return {option: torch.stack(by_class, 1) for option, by_class in sums.items()}


SIGNAL = Jtla
