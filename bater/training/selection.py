"""Choosing the weights that training ends with: the last, their running average, or the best epoch's."""

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import nn

from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.core.errors import InputError
from bater.core.seeds import step_rng
from bater.data.store import ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.classifier import Classifier
from bater.models.copies import copy_network
from bater.models.margins import log_odds
from bater.models.tensors import to_unit_range
from bater.settings import TrainSettings

CLEAN_SERIES, ATTACKED_SERIES = "validation_accuracy", "validation_robust_accuracy"

_ATTACK_STEPS = 10
_BATCH = 128


def held_back(data: ImageTable, count: int, seed: int) -> np.ndarray:
    """Return a mask that marks `count` random training images for validation. They are not trained on."""
    if 2 * count > len(data):
        raise InputError(f"train.validation is {count}, over half of the {len(data)} training images.")
    return step_rng(seed, "train/validation").permutation(len(data)) < count


class Selection(nn.Module):
    """Tracks the averaged weights and those of the best epoch, and loads them into the network at the end.

    All that it remembers is in its `state_dict`, so a checkpoint holds it. `accuracies` has a row for each
    epoch: the accuracy on the held-back images, as they are and under a many-step attack.
    """

    accuracies: torch.Tensor

    def __init__(self, network: BayesianNetwork, settings: TrainSettings, steps: int) -> None:
        super().__init__()
        self.settings, self.horizon = settings, max(1.0, settings.averaging * steps)
        self.average = copy_network(network).requires_grad_(False) if settings.averaging else None
        self.best = copy_network(network).requires_grad_(False) if settings.validation else None
        self.register_buffer("accuracies", torch.full((settings.epochs, 2), -1.0))

    @torch.no_grad()
    def after_step(self, network: BayesianNetwork, step: int) -> None:
        """Move the exponential average of the weights and the batch statistics towards the network's."""
        if self.average is not None:
            share = 1 / min(step, self.horizon)  # so that the starting weights take no part
            pairs = zip(self.average.state_dict().values(), network.state_dict().values(), strict=True)
            for mean, value in pairs:
                # An attention mask holds infinities, whose mean would be NaN.
                averaged = mean.lerp(value, share) if value.is_floating_point() else value
                mean.copy_(averaged.where(value.isfinite(), value))

    def after_epoch(self, network: BayesianNetwork, epoch: int, data: ImageTable, rows: np.ndarray) -> None:
        """Measure the mean weights' accuracy on these rows, and keep them if no epoch did better."""
        if self.best is None:
            return
        candidate = self.average or network
        classifier = candidate.fixed({})
        right = [self._right(classifier, data, batch) for batch in data.batches(_BATCH, rows)]
        self.accuracies[epoch] = torch.cat(right).float().mean(0)
        if self.best_epoch == epoch:
            self.best.load_state_dict(candidate.state_dict())

    def _right(self, classifier: Classifier, data: ImageTable, rows: pa.Table) -> torch.Tensor:
        """Return whether each image is classified correctly, and whether it is under all attacks, N x 2."""
        task, images = classifier.task, to_unit_range(data.pixels(rows), classifier.device)
        labels = torch.tensor(rows["label"].to_numpy(), device=classifier.device)
        clean = ~task.fooled(task.decide(classifier(images)), labels)
        robust = clean.clone()
        for attack in self.settings.channel.attacks:
            ball = Ball(images, attack.eps, norm=attack.norm)
            found = ascend(lambda x: -log_odds(classifier(x), labels), ball, ball.random(), _ATTACK_STEPS)
            robust &= ~task.fooled(task.decide(classifier(found)), labels)
        return torch.stack([clean, robust], 1)

    @property
    def best_epoch(self) -> int:
        """The latest epoch, from 0, with the highest sum of both accuracies. Either alone is noisier."""
        return len(self.accuracies) - 1 - int(self.accuracies.sum(1).flip(0).argmax())

    def finish(self, network: BayesianNetwork) -> None:
        if kept := self.best or self.average:
            network.load_state_dict(kept.state_dict())

    def curve(self) -> pd.DataFrame:
        """Return the validation accuracies by epoch. The robust one is there only if training attacks."""
        curve = pd.DataFrame(self.accuracies.tolist(), columns=[CLEAN_SERIES, ATTACKED_SERIES])
        curve = curve if self.settings.channel.attacks else curve[[CLEAN_SERIES]]
        return curve.assign(epoch=curve.index + 1.0)
