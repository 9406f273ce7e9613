"""Accuracy, calibration and robustness of a defence under L2 attacks."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import Objective
from bater.attacks.pgd import ascend
from bater.attacks.runner import fitting_images, graph_bytes
from bater.core.progress import progress_bar
from bater.models.margins import entropy, log_odds
from bater.runtime.rates import rate
from bater.settings.defences import ComparisonSettings
from bater.studies.defences.predictive import Predictive

Model = Callable[[torch.Tensor], torch.Tensor]

CLEAN, SELECTIVE = "clean", "entropy"
_BATCH = 128


def pgd(model: Model, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int) -> torch.Tensor:
    """Return the images after L2 PGD that lowers the label's odds, starting at the clean image."""
    return ascend(lambda point: -log_odds(model(point), labels), Ball(images, eps, norm="l2"), images, steps)


def pgd_plus(
    model: Model, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int
) -> torch.Tensor:
    """Run `pgd` for half the steps and then lower the entropy, so that a mistake is a confident one."""
    fooled = pgd(model, images, labels, eps, steps // 2)
    return move_entropy(model, images, fooled, -1, eps, steps - steps // 2)


def move_entropy(
    model: Model, images: torch.Tensor, start: torch.Tensor, sign: int, eps: float, steps: int
) -> torch.Tensor:
    """Run L2 PGD from `start` that raises the prediction's entropy if `sign` is 1, and lowers it if -1."""

    def signed_entropy(point: torch.Tensor) -> torch.Tensor:
        # In float64, or a sure prediction's entropy would have no gradient left.
        return sign * entropy(model(point).double().log_softmax(1))

    return ascend(signed_entropy, Ball(images, eps, norm="l2"), start, steps)


ATTACKS = {"pgd": pgd, "pgd_plus": pgd_plus}


@torch.no_grad()
def robustness_table(
    model: Predictive,
    images: torch.Tensor,
    labels: torch.Tensor,
    outliers: torch.Tensor | None,
    settings: ComparisonSettings,
) -> pd.DataFrame:
    """Return a row of metrics for each attack and eps. For each image, the most harmful attempt counts."""
    steps = settings.steps
    rows = [{"attack": CLEAN, "eps": 0.0, **_prediction_metrics(model, images, labels)}]
    if outliers is not None:
        rows[0] |= _selective(model, images, labels, outliers)
    with progress_bar("L2 attacks", len(settings.eps), "budget") as bar:
        for eps in sorted(settings.eps):
            for name, attack in ATTACKS.items():
                attacked = attacked_images(model, attack, images, labels, eps, steps)
                rows.append({"attack": name, "eps": eps, **_prediction_metrics(model, attacked, labels)})
            if outliers is not None:
                unsure = _move_entropy_most(model, images, 1, eps, steps)
                sure = _move_entropy_most(model, outliers, -1, eps, steps)
                measured = _prediction_metrics(model, unsure, labels)
                measured |= _selective(model, unsure, labels, sure)
                rows.append({"attack": SELECTIVE, "eps": eps, **measured})
            bar.update()
    return pd.DataFrame(rows).assign(n=len(images), steps=steps)


@torch.no_grad()
def attacked_images(
    model: Predictive,
    attack: Callable[..., torch.Tensor],
    images: torch.Tensor,
    labels: torch.Tensor,
    eps: float,
    steps: int,
) -> torch.Tensor:
    """Return for each image the attempt within L2 `eps` that leaves its label the least margin.

    `attack` is one of `ATTACKS`. It runs on each of `model.surfaces()`, and PGD on each of its `objectives`.
    """

    def of_batch(clean: torch.Tensor, own_labels: torch.Tensor) -> torch.Tensor:
        ball = Ball(clean, eps, norm="l2")
        tried = [attack(surface, clean, own_labels, eps, steps) for surface in model.surfaces()]
        tried += [ascend(objective, ball, clean, steps) for objective in model.objectives(own_labels)]
        return _worst([clean, *tried], lambda each: -model.task.margin(model(each), own_labels))

    return _in_batches(of_batch, images, labels, size=_attacked_at_once(model, images))


def selective_hits(entropies: torch.Tensor, correct: torch.Tensor) -> tuple[int, int]:
    """Count the correct predictions in the half with the lowest entropy, and return that half's size too."""
    kept = entropies.argsort(stable=True)[: len(entropies) // 2]
    return int(correct[kept].sum()), len(kept)


def _selective(
    model: Predictive, images: torch.Tensor, labels: torch.Tensor, outliers: torch.Tensor
) -> dict[str, Any]:
    """Compute the accuracy on the lower-entropy half of the images and outliers together.

    An outlier always counts as wrong. The outliers come first, so that a tie does not favour the defence.
    """
    correct = ~model.task.fooled(model.task.decide(_in_batches(model, images)), labels)
    entropies = _in_batches(model.entropy_parts, torch.cat([outliers, images])).sum(1)
    return rate(
        "selective", *selective_hits(entropies, torch.cat([correct.new_zeros(len(outliers)), correct]))
    )


def _prediction_metrics(model: Predictive, images: torch.Tensor, labels: torch.Tensor) -> dict[str, Any]:
    log_probabilities = _in_batches(model, images)
    expected, information = _in_batches(model.entropy_parts, images).mean(0).tolist()
    fooled = model.task.fooled(model.task.decide(log_probabilities), labels)
    return {
        **rate("accuracy", int((~fooled).sum()), len(labels)),
        "nll": float(torch.nn.functional.nll_loss(log_probabilities, labels)),
        "entropy_expected": expected,
        "entropy_information": information,
    }


def _move_entropy_most(
    model: Predictive, images: torch.Tensor, sign: int, eps: float, steps: int
) -> torch.Tensor:
    def of_batch(clean: torch.Tensor) -> torch.Tensor:
        tried = [move_entropy(surface, clean, clean, sign, eps, steps) for surface in model.surfaces()]
        return _worst([clean, *tried], lambda each: sign * model.entropy_parts(each).sum(1))

    return _in_batches(of_batch, images, size=_attacked_at_once(model, images))


def _worst(batches: list[torch.Tensor], harm: Objective) -> torch.Tensor:
    """Return for each image the most harmful of its versions in the batches."""
    harms = torch.stack([harm(each) for each in batches])
    return torch.stack(batches)[harms.argmax(0), torch.arange(harms.shape[1])]


def _attacked_at_once(model: Predictive, images: torch.Tensor) -> int:
    shape = images.shape[1:]
    return fitting_images(_BATCH, graph_bytes(model, shape, images.device), shape)


def _in_batches(
    function: Callable[..., torch.Tensor], *columns: torch.Tensor, size: int = _BATCH
) -> torch.Tensor:
    return torch.cat(
        [function(*batch) for batch in zip(*(each.split(size) for each in columns), strict=True)]
    )
