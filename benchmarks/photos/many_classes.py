"""Compare witnesses for a model of 1,000 classes and few photos, by an attack on the witness alone.

The attacker has the witness, and aims at a class drawn at random, within L-inf 4/255 of the model's input.
The threshold flags 4% of the photos in JUDGING. The distilled witness learns from those in TRAINING.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import nn
from torch.func import functional_call
from torch.nn.functional import interpolate, kl_div
from torchvision.transforms import Compose

from bater.attacks.ball import Ball
from bater.attacks.gradients import gradient_at
from bater.attacks.pgd import AdamSteps, ascend
from bater.models.devices import mixed_precision, plain_attention
from bater.models.views import VIEW_DRAWS, random_views
from bater.runtime.description import Randomisation
from benchmarks.photos.served import load_model, transform_of

_EPS, _FPR, _BATCH = 4 / 255, 0.04, 8
_STUDENT, _SIDE = "vit_small_patch16_224.augreg_in21k_ft_in1k", 112
_CPU = torch.device("cpu")

Witness = Callable[[torch.Tensor], torch.Tensor]


def randomised(model: nn.Module, weight_noise: float, images: torch.Tensor) -> torch.Tensor:
    """Compute the model's log probabilities on a random view, with noise on each filter's weights."""
    own, normalise = Randomisation(), transform_of(model).transforms[-1]
    views = random_views(images, torch.rand(len(images), VIEW_DRAWS), own.sides, own.degrees)
    weights = {
        name: each
        + weight_noise * each.square().mean((1, 2, 3), keepdim=True).sqrt() * torch.randn_like(each)
        for name, each in model.named_parameters()
        if weight_noise and each.ndim == 4 and not name.startswith("layer4")
    }
    inputs = normalise((views + own.noise * torch.randn_like(views)).clamp(0, 1))
    with mixed_precision(_CPU):
        return functional_call(model, weights, (inputs,)).float().log_softmax(1)


def distilled(photos: torch.Tensor, teacher: torch.Tensor, steps: int) -> Witness:
    """Train a pretrained network of the same classes to give the model's soft answers under attack."""
    student = plain_attention(timm.create_model(_STUDENT, pretrained=True, img_size=_SIDE).eval())

    def witness(images: torch.Tensor) -> torch.Tensor:
        with mixed_precision(_CPU):
            small = interpolate(images, _SIDE, mode="bilinear", antialias=True)
            return student(2 * small - 1).float().log_softmax(1)

    def divergence(wanted: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        return kl_div(witness(images), wanted, reduction="none", log_target=True).sum(1)

    optimiser = torch.optim.Adam(student.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-5, steps)
    for _ in range(steps):
        rows = torch.randint(len(photos), (2 * _BATCH,))
        ball = Ball(random_views(photos[rows], torch.rand(len(rows), VIEW_DRAWS), (0.65, 1), 10), _EPS)
        loss = partial(divergence, teacher[rows])
        optimiser.zero_grad()
        loss(ascend(loss, ball, ball.random(), 2)).mean().backward()
        optimiser.step()
        schedule.step()
    student.requires_grad_(False)
    return witness


def passing(witness: Witness, photos: torch.Tensor, answers: torch.Tensor, count: int, steps: int) -> str:
    """Return the share of the first `count` photos that pass after the attack, by the draws in a verdict."""

    def support(classes: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        return torch.cat([witness(each) for each in images.split(_BATCH)]).gather(1, classes[:, None])[:, 0]

    targets = torch.randint(1000, (count,), generator=torch.Generator().manual_seed(0))
    ball = Ball(photos[:count], _EPS, True)
    point, adam = ball.clean, AdamSteps(ball, 0.9, 0.3)
    for step in range(steps):
        point = adam(point, gradient_at(partial(support, targets), point), step / steps)
    clean = torch.stack([support(answers, photos) for _ in range(2)])
    attacked = torch.stack([support(targets, ball.stored(point)) for _ in range(8)])
    one = (attacked > clean.quantile(_FPR)).float().mean()
    two = (attacked.view(2, 4, -1).mean(0) > clean.mean(0).quantile(_FPR)).float().mean()
    return f"{one:.0%} pass one draw, and {two:.0%} the mean of two"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("judging", type=Path)
    parser.add_argument("--photos", type=int, default=32, help="how many to attack")
    parser.add_argument("--steps", type=int, default=100, help="of the attack on a randomised witness")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = load_model()
    *steps, normalise = transform_of(model).transforms
    training, judging = (
        torch.stack([Compose(steps)(Image.open(file).convert("RGB")) for file in sorted(folder.iterdir())])
        for folder in (arguments.training, arguments.judging)
    )
    teacher, answers = (
        torch.cat([model(normalise(batch)) for batch in each.split(_BATCH)]).log_softmax(1)
        for each in (training, judging)
    )
    judge = partial(passing, photos=judging, answers=answers.argmax(1), count=arguments.photos)
    print("distilled:", judge(distilled(training, teacher, 200), steps=30), flush=True)
    for noise in (0.0, 0.03):
        found = judge(partial(randomised, model, noise), steps=arguments.steps)
        print(f"randomised, with weight noise of {noise:.0%}: {found}", flush=True)


if __name__ == "__main__":
    main()
