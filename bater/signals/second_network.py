"""The signal `second_network`, after PID (arXiv 2506.03765)."""

from collections.abc import Iterator

import torch
from torch.nn.functional import cosine_similarity

from bater.models.margins import margin
from bater.models.model import SECOND, at_size
from bater.signals.batch import Batch
from bater.signals.logit_spread import centre
from bater.signals.signal import FLOOR, Feature, Sample, Signal, Summary


class SecondNetwork(Signal):
    """Compares the prediction with that of a second network. Attacks rarely get the same answer from both.

    A detector with no second network gets no features from it.
    """

    title = "second network's opinion"

    def summaries(self) -> dict[str, Summary]:
        return {"/second": _second_logits}

    def features(self, sample: Sample) -> Iterator[Feature]:
        if (second := sample.summaries["/second"]).shape == sample.log_probabilities.shape:
            yield from agreement_features("second", sample, second)
            # Where it is unsure itself, the photo is hard, and disagreement says little.
            yield Feature("second_margin", lead := margin(second))
            yield Feature("second_log_margin", (lead + FLOOR).log())
            yield Feature("second_spread", (centre(second).norm(dim=1) + FLOOR).log())


def _second_logits(batch: Batch) -> torch.Tensor:
    if (second := batch.models.get(SECOND)) is None:
        return batch.images.new_zeros(len(batch.images), 1)
    return second.logits(at_size(batch.images, second.spec.shape))[0]


def agreement_features(name: str, sample: Sample, logits: torch.Tensor) -> Iterator[Feature]:
    """Compute how far other `logits`, N x classes, are from the prediction. Higher is less agreement.

    `doubt` is the predicted class's negative margin in them, and `rank` the log of its smoothed rank.
    `change` is the log L1 distance between the probabilities, `angle` the log cosine distance between the
    centred logits, and `surprise` the log cross-entropy of the prediction under the other probabilities.

    A small attack moves two logits, where chance moves all. So `gain` is how much the runner-up gains on the
    predicted class, and `relative_gain` and `relative_own` set that and the predicted class's move against
    the spread of all moves. `runner_up` is its probability.
    """
    own, probabilities = sample.log_probabilities, logits.softmax(1)
    of_predicted = logits.gather(1, sample.predicted[:, None])
    yield Feature(f"{name}_doubt", -margin(logits, sample.predicted))
    yield Feature(f"{name}_rank", (logits - of_predicted).sigmoid().sum(1).log())
    yield Feature(f"{name}_change", ((probabilities - own.exp()).abs().sum(1) + FLOOR).log())
    yield Feature(f"{name}_angle", (1 - cosine_similarity(centre(logits), centre(own)) + FLOOR / 10).log())
    yield Feature(f"{name}_surprise", (FLOOR - (probabilities * own).sum(1)).log())
    top, moves = own.topk(2).indices, centre(logits) - centre(own)
    (of_first, of_second), spread = moves.gather(1, top).unbind(1), (moves.square().mean(1) + FLOOR**2).sqrt()
    gain = of_second - of_first
    yield Feature(f"{name}_gain", gain)
    yield Feature(f"{name}_log_gain", (gain.relu() + 10 * FLOOR).log())
    yield Feature(f"{name}_relative_gain", (gain / spread).asinh())
    yield Feature(f"{name}_relative_own", of_first / spread)
    yield Feature(f"{name}_runner_up", probabilities.gather(1, top)[:, 1])


SIGNAL = SecondNetwork
