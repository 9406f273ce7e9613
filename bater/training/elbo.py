"""The training loop, which maximises the evidence lower bound (ELBO)."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from bater.core.errors import InputError
from bater.core.progress import progress_bar
from bater.core.seeds import step_rng
from bater.core.tables import rebatch
from bater.data.store import ImageTable
from bater.models.bayesian import BayesianNetwork, Weights, gaussian_parameters
from bater.models.devices import mixed_precision, seeded
from bater.models.tensors import to_unit_range
from bater.settings import TrainSettings
from bater.training.checkpoints import Checkpoints
from bater.training.distributed import ALONE, ProcessGroup
from bater.training.objectives import OBJECTIVES, augment, ccat, trades
from bater.training.optimisers import build_optimiser, one_cycle, update_deviations
from bater.training.selection import Selection, held_back
from bater.training.threat_models.base import ThreatModel
from bater.training.threat_models.kinds import build_threat_model

_CURVE_POINTS = 60
_CURVE_COLUMNS = ["epoch", "loss", "nll", "accuracy"]


def train(
    network: BayesianNetwork,
    data: ImageTable,
    settings: TrainSettings,
    seed: int,
    prior_at_start: bool = False,
    checkpoints: Checkpoints | None = None,
    group: ProcessGroup = ALONE,
) -> pd.DataFrame:
    """Minimise mean NLL + kl_weight x KL / N, with one weight draw a batch, and return the training curve.

    The NLL is that of `settings.objective`, on images perturbed by the threat model `settings.channel`.
    The prior is centred on zero, or with `prior_at_start` on the weights that the network starts from.
    The deviations follow the ELBO's gradient or the loss's curvature, as `settings.deviations` says.
    In unchanged mode only the standard deviations learn: means and batch statistics stay as they are.
    Each batch is divided among the processes of `group`. `Selection` says which weights are kept.
    """
    device = network.device
    unchanged = network.spec.mode == "unchanged"
    by_curvature = settings.by_curvature(prior_at_start or unchanged)
    network.log_stds.requires_grad_(not by_curvature)
    network.classifier.requires_grad_(not unchanged)
    network.train(not unchanged)
    means = gaussian_parameters(network.classifier.body)
    prior_means = {name: mean.detach().clone() for name, mean in means.items()} if prior_at_start else {}

    validation = held_back(data, settings.validation, seed)
    count = len(data) - settings.validation
    # Batch norm cannot train on one image, so a last batch of one is left out.
    steps_an_epoch = math.ceil((count - 1) / settings.batch_size)
    steps = steps_an_epoch * settings.epochs
    with seeded(seed, "channel"):
        threat_model = build_threat_model(settings.channel, network.spec).to(device)
    learners = _Learners(network, threat_model, settings, prior_means, count)
    optimiser = build_optimiser(network, threat_model, settings)
    selection = Selection(network, settings, steps)
    state = nn.ModuleDict({"learners": learners, "selection": selection})
    losses = group.synchronised(learners)

    task = "fit the noise (weights frozen)" if unchanged else "train"
    window = []
    with (
        seeded(seed, "train", device, fast=True),
        progress_bar(task, steps, "step", hidden=not (group.leads and steps)) as bar,
    ):
        done, curve = checkpoints.resume(state, optimiser) if checkpoints else (0, [])
        schedule = one_cycle(optimiser, steps, done)
        if done and group.leads:
            bar.write(f"resuming from a checkpoint at step {done} of {steps}")
            bar.n = bar.initial = bar.last_print_n = done  # so that they do not count toward the speed
        batches = _batches(data, validation, settings, seed, device, done)
        for step, (images, labels) in enumerate(batches, done + 1):
            strength = min(1.0, step / max(1.0, settings.ramp * steps))
            rows, weight = group.part(len(images))
            loss, nll, accuracy = losses(images[rows], labels[rows], strength, weight)
            optimiser.zero_grad()
            loss.backward()
            if by_curvature:
                update_deviations(network, prior_means, settings, count, len(images), steps)
            optimiser.step()
            schedule.step()
            selection.after_step(network, step)
            if step % steps_an_epoch == 0:
                selection.after_epoch(network, step // steps_an_epoch - 1, data, validation)

            window.append(torch.stack([loss, nll, accuracy]).detach())
            if step % math.ceil(steps / _CURVE_POINTS) == 0 or step == steps:
                point = group.mean(torch.stack(window).mean(0)).tolist()
                if not math.isfinite(point[0]):
                    raise InputError(f"Training diverged by step {step}. Lower train.lr.")
                curve.append([step / steps_an_epoch, *point])
                window.clear()
                bar.set_postfix(nll=f"{point[1]:.3f}", accuracy=f"{point[2]:.3f}", refresh=False)
                if checkpoints and group.leads:
                    checkpoints.offer(step, state, optimiser, curve)
            bar.update()
    selection.finish(network)
    network.eval().requires_grad_(False).zero_grad()
    points = pd.DataFrame(curve, columns=_CURVE_COLUMNS)
    return (
        points.merge(selection.curve(), how="outer", on="epoch") if settings.validation and steps else points
    )


class _Learners(nn.Module):
    """Joins the network and the threat model in one module that outputs the loss, as DDP needs."""

    def __init__(
        self,
        network: BayesianNetwork,
        threat_model: ThreatModel,
        settings: TrainSettings,
        prior_means: Weights,
        images: int,
    ) -> None:
        super().__init__()
        self.network, self.threat_model = network, threat_model
        self.settings, self.prior_means, self.images = settings, prior_means, images

    def forward(
        self, images: torch.Tensor, labels: torch.Tensor, strength: float, weight: float
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Compute the loss, the NLL and the accuracy. `weight` scales all but the KL term."""
        settings = self.settings
        with mixed_precision(images.device, settings.mixed_precision):
            nll, accuracy = batch_loss(self.network, self.threat_model, images, labels, settings, strength)
        penalty = settings.kl_weight * self.network.kl(self.prior_means, settings.prior_std) / self.images
        return weight * nll + penalty, weight * nll, weight * accuracy


def batch_loss(
    network: BayesianNetwork,
    threat_model: ThreatModel,
    images: torch.Tensor,
    labels: torch.Tensor,
    settings: TrainSettings,
    strength: float = 1.0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Perturb a batch by the threat model, and return its mean loss and accuracy under one weight draw."""
    drawn = network.draw()
    images, labels = images.repeat(settings.channel_draws, 1, 1, 1), labels.repeat(settings.channel_draws)
    # The threat model attacks this same draw, in eval mode so that it leaves the batch statistics alone.
    training, frozen = network.training, {name: weight.detach() for name, weight in drawn.items()}
    # CCAT attacks half of a batch, since the clean half alone teaches the labels.
    first = len(images) // 2 if settings.objective == "ccat" else 0
    received = threat_model(partial(network.eval().under, frozen), images[first:], labels[first:], strength)
    logits_of = partial(network.train(training).under, drawn)
    if settings.objective == "trades":
        clean, logits = logits_of(torch.cat([images, received])).float().chunk(2)
        loss = trades(clean, logits, labels, settings.trades_beta)
    elif settings.objective == "ccat":
        received = torch.cat([images[:first], received])
        logits, channel = logits_of(received).float(), settings.channel
        moved = (received - images).flatten(1).norm(math.inf if channel.norm == "linf" else 2, 1)
        loss = ccat(logits, labels, moved.detach() / max(strength * channel.eps, 1e-12))
    else:
        logits = logits_of(received).float()
        log_likelihoods = -cross_entropy(logits, labels, reduction="none").view(settings.channel_draws, -1)
        loss = -OBJECTIVES[settings.objective](log_likelihoods).mean()
    return loss, (network.task.decide(logits) == labels).float().mean()


def _batches(
    data: ImageTable,
    left_out: np.ndarray,
    settings: TrainSettings,
    seed: int,
    device: torch.device,
    skip: int,
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    sources = data.column("source")[left_out]

    def epoch(number: int) -> Iterator[pa.Table]:
        shuffled = data.shuffled(settings.batch_size, step_rng(seed, f"train/epoch/{number}"))
        kept = (rows.filter(~np.isin(rows["source"].to_numpy(), sources)) for rows in shuffled)
        return rebatch(kept, settings.batch_size)

    batches = (rows for number in range(settings.epochs) for rows in epoch(number) if len(rows) > 1)
    for rows in islice(batches, skip, None):
        images = augment(to_unit_range(data.pixels(rows), device), settings.shift, settings.flip)
        yield images, torch.tensor(rows["label"].to_numpy(), device=device)
