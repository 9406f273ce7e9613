"""Running a network for the first time, when its own code may fail."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bater.core.errors import InputError, what_went_wrong
from bater.networks.classifier import Classifier


@contextmanager
def refusing(fault: str, mend: str) -> Iterator[None]:
    """Turn whatever the network's own code raises into an InputError that states the fault and the mend."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"model.name: the network {fault}. {mend} {what_went_wrong(error)}") from None


def count_outputs(classifier: Classifier, size_key: str = "data.size") -> int:
    """The number of logits that the network returns for an image, once it is seen to run.

    `size_key` is the parameter that sets the images' size, for the message.
    """
    shape = " x ".join(map(str, classifier.spec.shape))
    with refusing(f"fails on images of {shape}", f"Check {size_key} and data.channels."), torch.no_grad():
        logits = classifier.own_logits(classifier.probe_images())
    if (logits >= 0).all() and torch.allclose(logits.sum(1), torch.ones(len(logits)), atol=1e-5):
        raise InputError("model.name: the network returns probabilities. Remove its last softmax.")
    return logits.shape[1]
