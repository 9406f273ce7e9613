"""What a defence costs, in floating-point operations. Unlike a time, that is the same on every machine."""

import copy

import torch
from torch.utils.flop_counter import FlopCounterMode

from bater.data.store import TRAIN, ImageTable
from bater.defences.batches import first_images
from bater.defences.predictive import Predictive
from bater.networks.bayesian import BayesianNetwork
from bater.settings import TrainSettings
from bater.training.elbo import batch_loss
from bater.training.threat_models.kinds import build_threat_model


def prediction_flops(model: Predictive, images: torch.Tensor) -> float:
    """For one image, in matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(images[:1])
    return float(counter.get_total_flops())


def training_flops(network: BayesianNetwork, train: ImageTable, settings: TrainSettings) -> float:
    """For all epochs, from the count for one batch."""
    images, labels = first_images(train, TRAIN, settings.batch_size, network.device)
    channel = build_threat_model(settings.channel, network.spec).to(network.device)
    with FlopCounterMode(display=False) as counter:
        loss, _ = batch_loss(copy.deepcopy(network).requires_grad_(True), channel, images, labels, settings)
        if loss.requires_grad:
            loss.backward()
    return counter.get_total_flops() / len(images) * len(train) * settings.epochs
