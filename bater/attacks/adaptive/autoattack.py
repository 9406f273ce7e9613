"""AutoAttack's parts (Croce and Hein, arXiv 2003.01690), as torchattacks implements them.

They check our own attacks. The deployed weight draws are fixed, so each gradient is exact, and already
the average over them.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import softsign

from bater.attacks.adaptive.attack import Judgement, score_unit
from bater.attacks.adaptive.attempts import EvasionAttack, Found, OnStep
from bater.attacks.adaptive.search import SAFETY
from bater.attacks.ball import Ball, through_8_bits
from bater.core.errors import InputError
from bater.detectors.defended import DefendedClassifier
from bater.settings import AUTOATTACK, AdaptiveSettings

# The targeted loss scales by the third and fourth highest logits.
FEWEST_TARGETED_CLASSES = 4


class EvasionLogits(nn.Module):
    """Presents a detector as a classifier that gets an image of `label` wrong exactly when it evades.

    AutoAttack knows only classifiers. So while an image is misclassified, its own class leads by how far
    the score is over the threshold, squashed into (-1, 1). While it is not, its class leads by 1 more
    than it really does. Without that order, an alarm on thin margins would wall off the boundary.
    """

    def __init__(self, detector: DefendedClassifier, label: int, round_to_8_bits: bool) -> None:
        super().__init__()
        self.detector, self.label, self.round_to_8_bits = detector, label, round_to_8_bits
        self.anchor = nn.Parameter(torch.empty(0, device=detector.device))  # torchattacks reads its device

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images = images.clamp(0, 1)
        images = through_8_bits(images) if self.round_to_8_bits else images
        seen = Judgement.of(self.detector, images)
        labels = torch.full((len(images),), self.label, device=images.device)
        margin, calibration = seen.margin(labels), self.detector.calibration
        over = (seen.score - calibration.threshold) / score_unit(calibration) + SAFETY
        wanted_margin = torch.where(margin < -SAFETY, softsign(over).nan_to_num(1.0), margin + 1)
        return seen.log_probabilities.scatter_add(
            1, labels[:, None], (wanted_margin - margin)[:, None].float()
        )


def require_torchattacks() -> Any:
    """Import and return torchattacks, or raise an InputError that says how to install it."""
    try:
        import torchattacks
    except ImportError:
        raise InputError(
            "adaptive.outside needs torchattacks. Run `pip install --no-deps torchattacks==3.5.1`: "
            "its own requirements would downgrade requests."
        ) from None
    return torchattacks


def require_enough_classes(name: str, classes: int) -> None:
    """Raise an InputError if this part of AutoAttack is not defined for so few classes."""
    if name == "apgd_targeted" and classes < FEWEST_TARGETED_CLASSES:
        raise InputError(
            f"adaptive.outside: {name} needs four classes, and the data has {classes}. Use apgd instead."
        )


def autoattack_part(name: str, settings: AdaptiveSettings, detector: DefendedClassifier) -> EvasionAttack:
    """Build one of AutoAttack's attacks on the detector: apgd, apgd_targeted, fab or square."""
    library, classes = require_torchattacks(), len(detector.classes)
    require_enough_classes(name, classes)
    steps, among = settings.outside_steps, min(settings.outside_targets + 1, classes)
    parts: dict[str, tuple[Any, dict[str, Any]]] = {
        "apgd": (library.APGD, {"steps": steps, "loss": "ce"}),
        "apgd_targeted": (library.APGDT, {"steps": steps, "n_classes": among}),
        "fab": (library.FAB, {"steps": steps, "n_classes": among, "multi_targeted": True}),
        "square": (library.Square, {"n_queries": settings.outside_queries}),
    }
    kind, options = parts[name]

    def run(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> Found:
        found = ball.clean.clone()
        for label in labels.unique().tolist() if ball.eps else []:
            model, rows = EvasionLogits(detector, label, ball.round_to_8_bits).eval(), labels == label
            attack = kind(model, norm="Linf", eps=ball.eps, seed=int(torch.randint(2**31, ())), **options)
            found[rows] = attack(ball.clean[rows], labels[rows]).detach()
        return Found(ball.stored(found), torch.zeros_like(labels))

    return EvasionAttack(AUTOATTACK + name, run)
