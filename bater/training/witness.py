"""Adversarial training of the witness, after GAT (Yin et al., ICLR 2020).

The witness has one sigmoid for each class, which answers whether the image could be of that class. Every
image should get a yes for its own class, and no attacked image a yes for another.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.core.errors import InputError, did_you_mean
from bater.core.progress import progress_bar
from bater.core.seeds import step_rng
from bater.core.tables import rebatch
from bater.data.store import TRAIN, ImageInfo, ImageTable
from bater.models.architectures import ARCHITECTURES
from bater.models.catalogue import is_published
from bater.models.classifier import Classifier
from bater.models.devices import mixed_precision, plain_attention, resolve_device, seeded
from bater.models.model import at_size
from bater.models.tensors import to_unit_range
from bater.models.views import VIEW_DRAWS, random_views
from bater.models.weights import head_names
from bater.models.witness import Witness
from bater.runtime.task import Task
from bater.settings import NO_WITNESS, RANDOMISED, ModelSettings, Settings, WitnessSettings
from bater.training.checkpoints import Checkpoints
from bater.training.collapse import is_long, require_above_chance
from bater.training.objectives import augment
from bater.training.optimisers import Muon, muon_groups, one_cycle
from bater.training.start import starting_network

# The fewest at which `init` chooses a trained witness. With a quarter of that, nearly all evade.
PHOTOS_A_CLASS = 100
# The share of the training over which the budget grows to its full size.
_RAMP = 0.2
_HEAD_LR = 1e-3
_CROP_SIDES, _DEGREES = (0.65, 1.0), 10.0
_SHIFT = 1


def require_known_witness(name: str, key: str = "witness.name") -> None:
    """Raise an InputError about `key` unless `name` is that of a kind of witness, or of a network."""
    known = [NO_WITNESS, RANDOMISED, *ARCHITECTURES]
    if not (is_published(name) or name in known):
        raise InputError(
            f"{key} is {name!r}.{did_you_mean(name, known)} "
            f"It takes {', '.join(known)}, timm/NAME or torchvision/NAME."
        )


def starting_witness(settings: WitnessSettings, info: ImageInfo, weights: Path | None) -> Classifier:
    """Build the witness for these images and classes: new, published, or with the user's `weights`."""
    require_known_witness(settings.name)
    model = ModelSettings(name=settings.name, mode="twin", width=settings.width, weights=settings.weights)
    shape = (info.shape[0], settings.side, settings.side) if settings.side else info.shape
    try:
        return starting_network(model, info.classes, shape, weights).classifier
    except InputError as error:
        raise InputError(
            str(error).replace("model.", "witness.").replace("data.size", "witness.side")
        ) from None


def new_witness(
    settings: Settings,
    data: ImageTable,
    splits: Sequence[str],
    weights: Path | None,
    seed: int,
    checkpoints: Checkpoints | None = None,
) -> Classifier:
    """Build the witness that the settings describe, and train it on these splits of `data`."""
    own = settings.witness.model_copy(update={"eps": settings.witness_budget})
    task, chosen = (
        Task.protecting(settings.attack.protect, data.info.classes),
        np.isin(data.column("side"), splits),
    )
    with seeded(seed, "witness/start"):
        witness = starting_witness(own, data.info, weights).to(resolve_device(settings.device))
    train_witness(witness, data, chosen, task, own, seed, checkpoints)
    if TRAIN in splits and is_long(witness_steps(own, len(data))):
        remedy = "Lower witness.eps and attack.eps, or witness.lr. Or set witness.name to none."
        require_above_chance(Witness(witness), witness.device, data, own.batch_size, "witness", remedy)
    return witness


def witness_steps(settings: WitnessSettings, images: int) -> int:
    """Return the number of steps in a training on so many images."""
    return math.ceil(settings.epochs * images / settings.batch_size)


def train_witness(
    witness: Classifier,
    data: ImageTable,
    chosen: np.ndarray,
    task: Task,
    settings: WitnessSettings,
    seed: int,
    checkpoints: Checkpoints | None = None,
) -> None:
    """Train the witness in place, on the rows that `chosen` marks.

    Half of each batch is clean. The other half holds images whose mistakes matter, attacked by PGD.
    """
    at_stake = chosen & task.matters(data.column("label"))
    if not at_stake.any():
        raise InputError(
            f"The witness has no {'image of a protected class' if chosen.any() else 'images'} to train on. "
            "Lower data.holdout, bring more images, or set witness.name to none."
        )
    device, steps = witness.device, witness_steps(settings, int(chosen.sum()))
    # Batch norm keeps the statistics of trained weights, which attacked batches would spoil.
    is_new = not (settings.weights or is_published(settings.name))
    optimiser = _optimiser(plain_attention(witness).requires_grad_(), settings.lr, is_new)
    with seeded(seed, "witness", device, fast=True), progress_bar("witness", steps, "step") as bar:
        done = checkpoints.resume(witness, optimiser)[0] if checkpoints else 0
        schedule = one_cycle(optimiser, steps, done)
        if done:
            bar.write(f"resuming from a checkpoint at step {done} of {steps}")
            bar.n = bar.initial = bar.last_print_n = done  # so that they do not count toward the speed
        halves = [
            islice(_batches(data, rows, settings.batch_size // 2, seed, name), done, steps)
            for name, rows in {"clean": chosen, "attacked": at_stake}.items()
        ]
        for step, parts in enumerate(zip(*halves, strict=True), done + 1):
            pixels, labels = map(np.concatenate, zip(*parts, strict=True))
            images = _augmented(to_unit_range(pixels, device))
            eps = settings.eps * min(1.0, step / (_RAMP * steps))
            loss = batch_loss(
                witness, images, torch.tensor(labels, device=device), eps, settings.steps, is_new
            )
            if not loss.isfinite():
                raise InputError(f"The witness's training diverged by step {step}. Lower witness.lr.")
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(witness.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            if checkpoints:
                checkpoints.offer(step, witness, optimiser, [])
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            bar.update()
    witness.eval().requires_grad_(False).zero_grad()


def batch_loss(
    witness: Classifier, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int, is_new: bool
) -> torch.Tensor:
    """Attack the second half of the images, and compute the mean one-sided loss of all."""

    def any_other(classes: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        return _own_and_others(logits_of(images), classes)[1]

    def logits_of(images: torch.Tensor) -> torch.Tensor:
        # The attack goes through the resize, as a real one must.
        return witness(at_size(images, witness.spec.shape))

    half = len(images) // 2
    ball = Ball(images[half:], eps)
    with mixed_precision(witness.device):
        witness.eval()
        attacked = ascend(partial(any_other, labels[half:]), ball, ball.random(), steps)
        witness.train(is_new)
        own, others = _own_and_others(logits_of(torch.cat([images[:half], attacked])), labels)
    return (softplus(-own) + softplus(others)).mean()


def _own_and_others(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the log odds of a yes for each image's own class, and the log of the others' summed odds."""
    places = labels[:, None]
    return logits.gather(1, places)[:, 0], logits.scatter(1, places, -torch.inf).logsumexp(1)


def _optimiser(witness: Classifier, lr: float, is_new: bool) -> torch.optim.Adam:
    """Build Muon for a new network. A trained one gets Adam, at a higher rate for its head."""
    if is_new:
        return Muon(muon_groups(witness), lr, fused=True)
    named, head = dict(witness.body.named_parameters()), head_names(witness.body)
    groups: list[dict[str, Any]] = [
        {"params": [each for name, each in named.items() if name not in head]},
        {"params": [each for name, each in named.items() if name in head], "lr": max(lr, _HEAD_LR)},
    ]
    return torch.optim.Adam(groups, lr, fused=True)


def _batches(
    data: ImageTable, chosen: np.ndarray, size: int, seed: int, name: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the pixels and labels of the chosen rows, in random batches, without end."""
    sources = data.column("source")[chosen]
    epochs = (data.shuffled(size, step_rng(seed, f"witness/{name}/{number}")) for number in count())
    kept = (rows.filter(np.isin(rows["source"].to_numpy(), sources)) for epoch in epochs for rows in epoch)
    for rows in rebatch(kept, size):
        yield data.pixels(rows), rows["label"].to_numpy().astype(np.int64)


def _augmented(images: torch.Tensor) -> torch.Tensor:
    """Crop, turn and mirror photos. Small images, such as digits, are only shifted."""
    if min(images.shape[2:]) < 64:
        return augment(images, _SHIFT, flip=False)
    return random_views(
        images, torch.rand(len(images), VIEW_DRAWS, device=images.device), _CROP_SIDES, _DEGREES
    )
