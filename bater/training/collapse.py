"""A check that training has not collapsed, made before a detector is built on the network."""

import numpy as np
import pandas as pd
import torch

from bater.core.errors import InputError
from bater.data.store import TRAIN, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.settings import TrainSettings
from bater.training.selection import ATTACKED_SERIES

_IMAGES = 512
# A shorter training only tries the workflow out. If its network is at chance, the verdict says so.
_LEAST_STEPS = 50
# Cohen's kappa is 0 for a network that guesses, or that always gives one answer.
_LEAST_KAPPA = 0.05
# Of the best accuracy under attack, the share that the last epoch must keep.
_LEAST_KEPT = 0.5


def require_no_collapse(
    network: BayesianNetwork, data: ImageTable, curve: pd.DataFrame, settings: TrainSettings, seed: int
) -> None:
    """Raise an InputError if the trained network is at chance, or lost most of its accuracy under attack."""
    if settings.epochs * len(data) < _LEAST_STEPS * settings.batch_size or network.spec.mode == "unchanged":
        return
    classes, answers, labels = len(network.spec.classes), [], []
    with seeded(seed, "train/collapse", network.device), torch.no_grad():
        for rows in data.batches(settings.batch_size, data.first(TRAIN, _IMAGES)):
            logits = network(to_unit_range(data.pixels(rows), network.device))
            answers += network.task.decide(logits).tolist()
            labels += rows["label"].to_pylist()
    accuracy = np.equal(answers, labels).mean()
    answered, labelled = (np.bincount(each, minlength=classes) for each in (answers, labels))
    chance = answered @ labelled / len(labels) ** 2
    if accuracy - chance < _LEAST_KAPPA * (1 - chance):
        budget = " or train.channel.eps" if settings.channel.attacks else ""
        raise InputError(
            f"Training collapsed: the network gets {accuracy:.0%} of its own training images right, and "
            f"chance is {chance:.0%}. Lower train.lr, train.kl_weight{budget}, raise train.epochs, "
            "or check the labels."
        )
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
