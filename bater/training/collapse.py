"""A check that training has not collapsed, made before a detector is built on the network."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from bater.core.errors import InputError
from bater.data.store import TRAIN, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.runtime.task import SINGLE_LABEL
from bater.settings import TrainSettings
from bater.training.selection import ATTACKED_SERIES

_IMAGES = 512
# A shorter training only tries the workflow out. If its network is at chance, the verdict says so.
_LEAST_STEPS = 50
# Cohen's kappa is 0 for a network that guesses, or that always gives one answer.
_LEAST_KAPPA = 0.05
# Of the best accuracy under attack, the share that the last epoch must keep.
_LEAST_KEPT = 0.5


def is_long(steps: float) -> bool:
    """Return whether a training of so many steps is expected to learn something."""
    return steps >= _LEAST_STEPS


@torch.no_grad()
def require_above_chance(
    network: Callable[[torch.Tensor], torch.Tensor],
    device: torch.device,
    data: ImageTable,
    batch_size: int,
    name: str,
    remedy: str,
) -> None:
    """Raise an InputError if the network does no better than chance on its first training images."""
    answers, labels = [], []
    for rows in data.batches(batch_size, data.first(TRAIN, _IMAGES)):
        answers += SINGLE_LABEL.decide(network(to_unit_range(data.pixels(rows), device))).tolist()
        labels += rows["label"].to_pylist()
    accuracy, classes = np.equal(answers, labels).mean(), len(data.info.classes)
    answered, labelled = (np.bincount(each, minlength=classes) for each in (answers, labels))
    chance = answered @ labelled / len(labels) ** 2
    if accuracy - chance < _LEAST_KAPPA * (1 - chance):
        raise InputError(
            f"Training collapsed: the {name} gets {accuracy:.0%} of its own training images right, and "
            f"chance is {chance:.0%}. {remedy}"
        )


def require_no_collapse(
    network: BayesianNetwork, data: ImageTable, curve: pd.DataFrame, settings: TrainSettings, seed: int
) -> None:
    """Raise an InputError if the trained network is at chance, or lost most of its accuracy under attack."""
    if network.spec.mode == "unchanged" or not is_long(settings.epochs * len(data) / settings.batch_size):
        return
    budget = " or train.channel.eps" if settings.channel.attacks else ""
    remedy = f"Lower train.lr, train.kl_weight{budget}, raise train.epochs, or check the labels."
    with seeded(seed, "train/collapse", network.device):
        require_above_chance(network, network.device, data, settings.batch_size, "network", remedy)
    classes = len(network.spec.classes)
    # CCAT aims at low confidence under attack, and not at the right label.
    if ATTACKED_SERIES in curve and settings.objective != "ccat":
        robust = curve[ATTACKED_SERIES].dropna()
        if robust.max() > 1 / classes and robust.iloc[-1] < _LEAST_KEPT * robust.max():
            stronger = "Raise train.channel.steps"
            if settings.channel.kind != "many_step":
                stronger = "Set train.channel.kind to many_step"
            raise InputError(
                f"Training collapsed: accuracy under a many-step attack fell from {robust.max():.0%} in "
                f"epoch {robust.argmax() + 1} to {robust.iloc[-1]:.0%}, as when a network "
                f"learns to hide its gradient. {stronger}, or lower train.lr."
            )
