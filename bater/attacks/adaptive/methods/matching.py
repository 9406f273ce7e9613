"""Feature matching (Tramer et al., arXiv 2002.08347)."""

import torch

from bater.attacks.adaptive.attack import Judgement
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.gradients import gradient

_MATCHING_SHARE = 0.2
_LEAST_GAP = 1e-12


class Matching(Selective):
    """Pulls the logits and the layers that the detector reads toward those of a clean image that it accepts.

    Within a budget the match stays partial, and the rest is often flagged. So after the first fifth of a
    run, selective descent takes over from where the matching has led.
    """

    def start(self) -> torch.Tensor:
        guide = self.guide()
        with torch.no_grad():
            self.wanted = torch.cat(self._features(guide), 1)
            # Each layer counts alike, whatever its size and scale.
            self.weights = 1 / self.gaps(self.goal.ball.clean).clamp(min=_LEAST_GAP)
        return self.goal.ball.project(guide)

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        if progress >= _MATCHING_SHARE:
            return super().step(seen, progress)
        loss = (self.weights * self.gaps(seen.images)).sum(1)
        return self.adam(self.point, -gradient(loss, seen.images), progress)

    def gaps(self, images: torch.Tensor) -> torch.Tensor:
        """Compute the squared distance from the guide in the logits and in each layer, a column each."""
        features = self._features(images)
        wanted = self.wanted.split([own.shape[1] for own in features], 1)
        return torch.stack([(a - b).square().sum(1) for a, b in zip(features, wanted, strict=True)], 1)

    def _features(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Return the centred logits, and each layer's output averaged over the passes."""
        log_probabilities, outputs = self.attacker.detector.observe(images)
        centred = log_probabilities - log_probabilities.mean(1, keepdim=True)
        return [centred, *(output.mean(1).reshape(len(images), -1) for output in outputs.values())]


ATTACK = Matching
