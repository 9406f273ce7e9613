"""Random search in the style of Square Attack (Andriushchenko et al., arXiv 1912.00049)."""

import math

import torch

from bater.adaptive.attack import Attack, Attacker, Goal
from bater.adaptive.batch import spread
from bater.adaptive.judgement import Judgement, score_unit
from bater.settings import AdaptiveSettings

P = dict(first=0.3, last=0.07, w=0.0, start="guide", back=0.25, soft=0.0)


class GradientFree(Attack):
    needs_gradients = False

    @staticmethod
    def length(settings: AdaptiveSettings) -> int:
        return settings.queries

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        self.guide = goal.ball.project(attacker.guides.nearest(goal.ball, goal.rival(run)))
        self.point = self.held = self.guide if P["start"] == "guide" else goal.ball.clean
        self.shortfall = self.score = torch.full_like(goal.labels, torch.inf, dtype=torch.float32)
        self.unit = score_unit(attacker.detector.calibration)

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        shortfall = (seen.lead(self.goal.labels) + 0.01).clamp(min=0)
        score = seen.suspicion
        if P["w"]:
            excess = lambda s: (
                (s - self.attacker.detector.calibration.threshold).clamp(min=-0.1 * self.unit) / self.unit
            )
            w = P["w"] * (1 - progress)
            better = shortfall + w * excess(score) <= self.shortfall + w * excess(self.score)
        else:
            better = (shortfall < self.shortfall) | ((shortfall == self.shortfall) & (score <= self.score))
        self.held = torch.where(spread(better), seen.images, self.held)
        self.shortfall = torch.where(better, shortfall, self.shortfall)
        self.score = torch.where(better, score, self.score)
        ball = self.goal.ball
        count, channels, height, width = ball.clean.shape
        device = ball.clean.device
        side = max(1, round(math.sqrt(height * width) * P["first"] * (P["last"] / P["first"]) ** progress))

        def span(length):
            start = torch.randint(
                1 - min(side, length) // 2 - 1, length - min(side, length) // 2, (count, 1), device=device
            )
            places = torch.arange(length, device=device)
            return (places >= start) & (places < start + side)

        square = span(height)[:, None, :, None] & span(width)[:, None, None, :]
        up = torch.rand(count, channels, 1, 1, device=device) < 0.5
        fill = torch.where(up, ball.high, ball.low)
        kind = torch.rand(count, 1, 1, 1, device=device)
        fill = torch.where(kind < P["back"], torch.where(kind < P["back"] / 2, ball.clean, self.guide), fill)
        if P["soft"]:
            fill = self.held.lerp(fill, (torch.rand(count, 1, 1, 1, device=device) / P["soft"]).clamp(max=1))
        return torch.where(square, fill, self.held)
