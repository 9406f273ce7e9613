"""Training by the evidence lower bound."""

import math
from collections.abc import Iterator

import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable
from bater.devices import has_bfloat16, seeded
from bater.errors import InputError
from bater.networks.bayesian import BayesianNetwork, gaussian_parameters
from bater.progress import progress_bar
from bater.seeds import step_rng
from bater.settings import TrainSettings
from bater.training.augment import augment

_CURVE_POINTS = 60
_CURVE_COLUMNS = ["epoch", "loss", "nll", "accuracy"]


def train(
    network: BayesianNetwork,
    data: ImageTable,
    settings: TrainSettings,
    seed: int,
    prior_at_start: bool = False,
) -> pd.DataFrame:
    """Minimise mean NLL + kl_weight x KL / N, with one weight draw a batch. Returns the training curve.

    The prior is centred on zero, or with `prior_at_start` on the weights that the network starts from.
    In unchanged mode only the deviations learn: means and batch statistics stay as they are.
    """
    device = network.device
    unchanged = network.spec.mode == "unchanged"
    network.log_stds.requires_grad_(True)
    network.classifier.requires_grad_(not unchanged)
    network.train(not unchanged)
    means = gaussian_parameters(network.classifier.body)
    prior_means = {name: mean.detach().clone() for name, mean in means.items()} if prior_at_start else {}

    # Batch norm cannot train on one image, so a last batch of one is left out.
    steps_an_epoch = math.ceil((len(data) - 1) / settings.batch_size)
    steps = steps_an_epoch * settings.epochs
    optimiser = torch.optim.Adam(
        [p for p in network.parameters() if p.requires_grad], settings.lr, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.lr, total_steps=max(steps, 4))
    in_bfloat16 = settings.mixed_precision and has_bfloat16(device)

    task = "fit the noise (weights frozen)" if unchanged else "train"
    curve, window = [], []
    with seeded(seed, "train", device), progress_bar(task, steps, "step") as bar:
        for step, (images, labels) in enumerate(_batches(data, settings, seed, device), 1):
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits = network(images)
            # GoogLeNet and Inception add auxiliary outputs while they train.
            logits = (logits[0] if isinstance(logits, tuple) else logits).float()
            nll = cross_entropy(logits, labels)
            loss = nll + settings.kl_weight * network.kl(prior_means, settings.prior_std) / len(data)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

            window.append(torch.stack([loss, nll, (logits.argmax(1) == labels).float().mean()]).detach())
            if step % math.ceil(steps / _CURVE_POINTS) == 0 or step == steps:
                point = torch.stack(window).mean(0).tolist()
                if not math.isfinite(point[0]):
                    raise InputError(f"Training diverged by step {step}. Lower train.lr.")
                curve.append([step / steps_an_epoch, *point])
                window.clear()
                bar.set_postfix(nll=f"{point[1]:.3f}", accuracy=f"{point[2]:.3f}", refresh=False)
            bar.update()
    network.eval().requires_grad_(False).zero_grad()
    return pd.DataFrame(curve, columns=_CURVE_COLUMNS)


def _batches(
    data: ImageTable, settings: TrainSettings, seed: int, device: torch.device
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for epoch in range(settings.epochs):
        for rows in data.shuffled(settings.batch_size, step_rng(seed, f"train/epoch/{epoch}")):
            if len(rows) > 1:
                images = augment(to_unit_range(data.pixels(rows), device), settings.shift, settings.flip)
                yield images, torch.tensor(rows["label"].to_numpy(), device=device)
