"""Which weights a training ends with: the last, their running average, or those of the best epoch."""

import numpy as np
import pandas as pd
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
    """A boolean mask over the training images that marks `count` of them, which are then not trained on."""
    if 2 * count > len(data):
        raise InputError(f"train.validation is {count}, over half of the {len(data)} training images.")
    return step_rng(seed, "train/validation").permutation(len(data)) < count


class Selection(nn.Module):
    """Follows a training, and at its end gives the network the weights to keep.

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
        """Measure the mean weights on these rows, and keep them if no epoch did better."""
        if self.best is None:
            return
        candidate = self.average or network
        classifier = candidate.fixed({})
        right = [
            self._right(
                classifier,
                to_unit_range(data.pixels(batch), network.device),
                torch.tensor(batch["label"].to_numpy(), device=network.device),
            )
            for batch in data.batches(_BATCH, rows)
        ]
        self.accuracies[epoch] = torch.cat(right).float().mean(0)
        if self.best_epoch == epoch:
            self.best.load_state_dict(candidate.state_dict())

    def _right(self, classifier: Classifier, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """N x 2: whether each image is classified correctly, and whether it stays so under each attack."""
        clean = classifier(images).argmax(1) == labels
        robust = clean.clone()
        for attack in self.settings.channel.attacks:
            ball = Ball(images, attack.eps, norm=attack.norm)
            found = ascend(lambda x: -log_odds(classifier(x), labels), ball, ball.random(), _ATTACK_STEPS)
            robust &= classifier(found).argmax(1) == labels
        return torch.stack([clean, robust], 1)

    @property
    def best_epoch(self) -> int:
        """The latest epoch, from 0, with the highest sum of both accuracies. Either alone is noisier."""
        return len(self.accuracies) - 1 - int(self.accuracies.sum(1).flip(0).argmax())

    def finish(self, network: BayesianNetwork) -> None:
        if kept := self.best or self.average:
            network.load_state_dict(kept.state_dict())

    def curve(self) -> pd.DataFrame:
        """The accuracies by epoch. The robust one is left out where the threat model has no attack."""
        curve = pd.DataFrame(self.accuracies.tolist(), columns=[CLEAN_SERIES, ATTACKED_SERIES])
        curve = curve if self.settings.channel.attacks else curve[[CLEAN_SERIES]]
        return curve.assign(epoch=curve.index + 1.0)
