"""What a defence costs, in floating-point operations. Unlike a time, that is the same on every machine."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from bater.data.store import TRAIN, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.copies import copy_network
from bater.settings import TrainSettings
from bater.studies.defences.predictive import Predictive, first_images
from bater.training.elbo import batch_loss
from bater.training.threat_models.kinds import build_threat_model


def prediction_flops(model: Predictive, images: torch.Tensor) -> float:
    """Count the operations in the matrix products and convolutions of one image's prediction."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(images[:1])
    return float(counter.get_total_flops())


def training_flops(network: BayesianNetwork, train: ImageTable, settings: TrainSettings) -> float:
    """Estimate the operations in all epochs of training, by counting those of one batch."""
    images, labels = first_images(train, TRAIN, settings.batch_size, network.device)
    threat_model = build_threat_model(settings.channel, network.spec).to(network.device)
    with FlopCounterMode(display=False) as counter:
        loss, _ = batch_loss(
            copy_network(network).requires_grad_(True), threat_model, images, labels, settings
        )
        if loss.requires_grad:
            loss.backward()
    return counter.get_total_flops() / len(images) * len(train) * settings.epochs
