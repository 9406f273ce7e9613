"""Building a defence's predictive distribution from its settings."""

import torch
from torch.nn.functional import cross_entropy

from bater.core.errors import InputError
from bater.data.store import TRAIN, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import seeded
from bater.models.model import Model
from bater.settings.defences import DefenceSettings
from bater.studies.defences.predictive import Plain, Predictive, first_images
from bater.studies.defences.reactive import Purified
from bater.training.threat_models.base import ThreatModel
from bater.training.threat_models.kinds import build_threat_model

_LEARNING_IMAGES, _LEARNING_STEPS, _LEARNING_BATCH, _LEARNING_RATE = 1024, 300, 32, 0.01


def build_defence(
    settings: DefenceSettings, network: BayesianNetwork, train: ImageTable, passes: int, seed: int
) -> Predictive:
    """Build the predictive distribution that `settings.predict` names: plain, onPure or offPure."""
    if settings.predict == "plain":
        return Plain(Model.draw(network, passes, seed))
    if problem := settings.problem(train.info.shape):
        raise InputError(f"{problem}.")
    predictors = Model.draw(network, settings.draws, seed).passes
    with seeded(seed, "reactive", network.device):
        threat_model = build_threat_model(settings.channel, network.spec).to(network.device)
        if list(threat_model.parameters()):
            learn(threat_model, network, *first_images(train, TRAIN, _LEARNING_IMAGES, network.device))
        stored = first_images(train, TRAIN, settings.stored, network.device)
        return Purified(predictors, threat_model, *stored, online=settings.predict == "onpure")


def learn(
    threat_model: ThreatModel, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor
) -> None:
    """Train the threat model's generators to fool a network that is already trained."""
    optimiser = torch.optim.Adam(threat_model.parameters(), _LEARNING_RATE, maximize=True)
    for rows in torch.randint(len(images), (_LEARNING_STEPS, _LEARNING_BATCH)):
        loss = cross_entropy(network(threat_model(network, images[rows], labels[rows])), labels[rows])
        if loss.requires_grad:  # a mixture may have sent no image through a generator
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
