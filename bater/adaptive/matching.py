"""Feature matching (Tramer et al., arXiv 2002.08347)."""

import torch

from bater.adaptive.attack import Attacker, Goal
from bater.adaptive.descent import unit
from bater.adaptive.judgement import Judgement, gradient
from bater.adaptive.selective import Selective

P = dict(share=0.3)


class Matching(Selective):
    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        guide = attacker.guides.nearest(goal.ball, self.target)
        self.point = goal.ball.project(guide)
        with torch.no_grad():
            wanted = self._features(guide)
            gaps = [
                (own - other).square().sum(1, keepdim=True)
                for own, other in zip(self._features(goal.ball.clean), wanted, strict=True)
            ]
        self.wanted = torch.cat(wanted, 1)
        self.weights = 1 / torch.cat(gaps, 1).clamp(min=1e-12)

    def _features(self, images: torch.Tensor) -> list[torch.Tensor]:
        detector = self.attacker.detector
        log_probabilities, outputs = detector.classifier.observe(images, detector.description.layers)
        centred = log_probabilities - log_probabilities.mean(1, keepdim=True)
        return [centred, *(output.mean(1).reshape(len(images), -1) for output in outputs.values())]

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        if progress >= P["share"]:
            return super().step(seen, progress)
        features = self._features(seen.images)
        wanted = self.wanted.split([part.shape[1] for part in features], 1)
        gaps = torch.stack(
            [(own - other).square().sum(1) for own, other in zip(features, wanted, strict=True)], 1
        )
        return self.point - self.descent(unit(gradient((gaps * self.weights).sum(1), seen.images)), progress)
