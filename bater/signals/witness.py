"""The signal `witness`, which a detector has whenever it has a witness, as an alarm of its own."""

from collections.abc import Iterator

import torch

from bater.core.errors import InputError
from bater.runtime.alarms import WITNESS, WITNESS_DOUBT
from bater.signals.batch import Batch
from bater.signals.signal import Feature, Sample, Signal, Summary


class WitnessDoubt(Signal):
    """Computes how strongly the witness denies that the image could be of the predicted class."""

    title = "witness's opinion"

    def summaries(self) -> dict[str, Summary]:
        return {"/witness": _support_for_the_answer}

    def features(self, sample: Sample) -> Iterator[Feature]:
        yield Feature(WITNESS_DOUBT.removeprefix("/"), -sample.summaries["/witness"][:, 0])


def _support_for_the_answer(batch: Batch) -> torch.Tensor:
    if WITNESS not in batch.models:
        raise InputError("The signal witness comes with witness.name, and cannot be named elsewhere.")
    return batch.models[WITNESS](batch.images).gather(1, batch.log_probabilities.argmax(1, keepdim=True))


SIGNAL = WitnessDoubt
