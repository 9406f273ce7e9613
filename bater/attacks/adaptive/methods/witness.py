"""The attack for a detector that has a witness. Without one, it is a targeted selective descent."""

import torch

from bater.attacks.adaptive.attack import Attack, Attacker, Goal, Judgement, score_unit
from bater.attacks.gradients import gradient, per_image, unit
from bater.attacks.pgd import AdamSteps
from bater.models.margins import margin

# How far under the threshold the steps aim, in the score's standard units. The witness alone is pushed
# further, since the other alarms take some of that back.
_SLACK, _WITNESS_SLACK = 0.02, 0.5
# A rough score this little over the threshold may yet pass.
_NEARLY = 0.03
_SAFELY_WRONG = 0.05
# The witness needs nearly every pixel at its bound, and the rest need little, so the steps are short.
_MOMENTUM, _FIRST_STEP = 0.8, 0.2
# The witness's weight shrinks by this at each step at which the rest is not yet fooled, and else grows back.
_YIELDING = 0.85
# It ranks an iterate that sets off another alarm behind all that only the witness flags.
_BEHIND = 1e3


class WitnessFirst(Attack):
    """Attacks the witness alone towards each likely class, and then the whole detector towards the best.

    The second part lowers the witness's score, and at once takes a selective step for the classifier and
    the other alarms. It leaves out the images on which the witness held, unless the attacker is `thorough`.
    """

    def __init__(
        self,
        attacker: Attacker,
        goal: Goal,
        run: int,
        start: tuple[torch.Tensor, torch.Tensor] | None = None,
        steps: int = 0,
    ) -> None:
        """`start` gives the targets and the points to go on from, with `steps` on the witness alone."""
        super().__init__(attacker, goal, run)
        calibration, witness, settings = attacker.detector.calibration, attacker.witness, attacker.settings
        self.threshold, self.unit = calibration.threshold, score_unit(calibration)
        self.target, self.point = start or (self.target, self._start(self.target))
        self.doubt = self.point.new_full((len(self.point),), torch.inf)
        self.weight = torch.ones_like(self.doubt)
        if witness is None:
            self.adam = AdamSteps(goal.ball)
            return
        self.adam, enough = AdamSteps(goal.ball, _MOMENTUM, _FIRST_STEP), self.threshold - _WITNESS_SLACK
        if start is None and not witness.is_random and goal.rivals.shape[1] > 1:
            self._choose_target(enough)
        steps = steps or (settings.random_steps if witness.is_random else settings.steps)
        self.point, self.doubt = witness.descend(goal.ball, self.target, self.point, steps, enough)
        if not (attacker.thorough or witness.is_random):
            self.hopeful = self.doubt < self.threshold + _NEARLY

    def _start(self, targets: torch.Tensor) -> torch.Tensor:
        ball = self.goal.ball
        return (
            ball.project(self.attacker.guides.near(ball, targets, self.run + 1)) if self.run else ball.clean
        )

    def _choose_target(self, enough: float) -> None:
        """Run briefly towards each class that the witness finds likely, and keep the best for each image."""
        witness, settings, goal = self.attacker.witness, self.attacker.settings, self.goal
        assert witness is not None
        with torch.no_grad():
            order = witness.rough(goal.ball.clean).gather(1, goal.rivals).argsort(1)
        self.point, self.target = self.point.clone(), self.target.clone()
        for targets in goal.rivals.gather(1, order).T[: max(1, settings.targets)]:
            if not len(rows := (self.doubt > self.threshold - _SLACK).nonzero()[:, 0]):
                break
            start, steps = self._start(targets)[rows], max(1, settings.steps // 4)
            points, doubts = witness.descend(goal.ball.only(rows), targets[rows], start, steps, enough)
            kept = rows[better := doubts < self.doubt[rows]]
            self.target[kept], self.point[kept], self.doubt[kept] = (
                targets[kept],
                points[better],
                doubts[better],
            )

    def judge(self, images: torch.Tensor) -> Judgement:
        seen, witness = Judgement.of(self.attacker.other_alarms, images), self.attacker.witness
        self.others = seen.score
        if witness is None:
            return seen
        doubts = witness.exact(images)
        self.for_target = doubts.gather(1, self.target[:, None])[:, 0]
        self.doubt = witness.running(self.doubt, self.for_target.detach())
        answers = seen.task.decide(seen.log_probabilities)
        doubt = torch.where(answers == self.target, self.doubt, doubts.gather(1, answers[:, None])[:, 0])
        score = torch.where(seen.score < self.threshold, seen.score.maximum(doubt), _BEHIND + seen.score)
        return Judgement(images, seen.log_probabilities, score, seen.task)

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        lead = margin(seen.log_probabilities, self.target)
        fooled, direction = lead > _SAFELY_WRONG, torch.zeros_like(self.point)
        unmet = ~fooled | (self.others > self.threshold - _SLACK * self.unit)
        if unmet.any():
            loss = torch.where(fooled, self.others, -lead)
            direction += per_image(unmet) * unit(gradient(loss, seen.images))
        if self.attacker.witness is not None:
            self.weight = (self.weight * torch.where(unmet, _YIELDING, 1 / _YIELDING)).clamp(max=1)
            direction += per_image(self.weight) * unit(gradient(self.for_target, seen.images))
            del self.for_target
        del self.others  # with its graph, before the next is built
        return self.adam(self.point, -direction, progress)


ATTACK = WitnessFirst
