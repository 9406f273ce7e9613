"""Selective gradient descent (Bryniarski et al., arXiv 2106.15023)."""

import torch

from bater.adaptive.attack import Attack, Attacker, Goal
from bater.adaptive.descent import Descent, movable, unit
from bater.adaptive.judgement import Judgement, gradient

P = dict(kappa=0.05, start="clean", any=True, mov=False, rank=0)


class Selective(Attack):
    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        self.target = goal.rival(run + P["rank"])
        self.point = goal.ball.random(0.25) if run else goal.ball.clean
        if P["start"] == "guide":
            self.point = goal.ball.project(attacker.guides.nearest(goal.ball, self.target))
        self.descent = Descent(goal.ball)

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        lead = seen.lead(self.target)
        wrong = (-seen.lead(self.goal.labels) if P["any"] else lead) > P["kappa"]
        return self.point - self.descent(self.direction(seen, lead, wrong), progress)

    def direction(self, seen: Judgement, lead: torch.Tensor, wrong: torch.Tensor) -> torch.Tensor:
        found = gradient(torch.where(wrong, seen.score, -lead), seen.images)
        return unit(movable(found, self.point, self.goal.ball) if P["mov"] else found)
