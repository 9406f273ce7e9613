"""A threat model that sends each image through one of several others, drawn at random."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import Component, Predictor, ThreatModel
from bater.training.threat_models.kinds import build_threat_model


class Mixture(ThreatModel):
    def __init__(self, parts: Sequence[ThreatModel], shares: Sequence[float]) -> None:
        super().__init__()
        self.parts = list(parts)
        self.registered = nn.ModuleList(parts)
        self.shares = [share / sum(shares) for share in shares]

    def forward(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float = 1.0
    ) -> torch.Tensor:
        chosen = torch.multinomial(images.new_tensor(self.shares), len(images), replacement=True)
        received = images.clone()
        for number, part in enumerate(self.parts):
            if (rows := chosen == number).any():
                received[rows] = part(predictor, images[rows], labels[rows], strength)
        return received

    def components(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> list[Component]:
        return [
            replace(component, share=share * component.share)
            for part, share in zip(self.parts, self.shares, strict=True)
            for component in part.components(predictor, images, labels)
        ]


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> Mixture:
    parts = [build_threat_model(part, spec) for part in settings.parts]
    return Mixture(parts, [part.share for part in settings.parts])
