"""onPure and offPure (Arce, Naveiro and Rios Insua, arXiv 2510.09288), which predict from stored images."""

import copy
import math
from collections.abc import Sequence

import torch

from bater.attacks.gradients import Objective
from bater.core.errors import InputError
from bater.models.devices import seeded
from bater.studies.defences.predictive import Predictive
from bater.training.threat_models.base import Predictor, ThreatModel

_STORED_AT_ONCE = 256
# For the softened gradient, the largest standard deviation of the log weights over the stored images.
_SOFT_DEVIATION = 4.0


class Purified(Predictive):
    """Averages the predictions for stored clean images, weighted by how likely each is the input's source.

    With a[s, i] = p(received | stored i, draw s), it averages p(label | stored i, draw s). `online` (onPure)
    normalises a over all (s, i), so the received image also reweights the draws. Otherwise (offPure) a is
    normalised within each draw. The network runs only here, in the constructor: a prediction is two
    matrix products.

    A threat model with a random start gets the same start under every draw. So a varies over the draws only
    through their weights, and the two rules are one if the threat model ignores those.
    """

    centres: torch.Tensor
    offsets: torch.Tensor
    precisions: torch.Tensor
    probabilities: torch.Tensor

    @torch.no_grad()
    def __init__(
        self,
        predictors: Sequence[Predictor],
        threat_model: ThreatModel,
        images: torch.Tensor,
        labels: torch.Tensor,
        online: bool,
    ) -> None:
        super().__init__()
        self.online, self.soft = online, False
        pieces = list(zip(images.split(_STORED_AT_ONCE), labels.split(_STORED_AT_ONCE), strict=True))
        centres, probabilities = [], []
        seed = int(torch.randint(2**31, ()))
        for predictor in predictors:
            with seeded(seed, "centres", images.device):
                made = [threat_model.components(predictor, *piece) for piece in pieces]
            centres.append(torch.cat([torch.stack([c.centres.flatten(1) for c in each]) for each in made], 1))
            probabilities.append(torch.cat([predictor(piece).double().softmax(1) for piece, _ in pieces]))
        parts = made[0]
        if not all(part.noise for part in parts):
            raise InputError("Reactive prediction needs a threat model with noise in each of its parts.")
        if all(torch.equal(each, centres[0]) for each in centres):  # the threat model ignores the weights
            centres = centres[:1]
        # In float64: a squared distance is a difference of large terms, and small noise magnifies its error.
        self.register_buffer("centres", torch.stack(centres).double())  # draws x parts x stored x pixels
        noises = self.centres.new_tensor([[part.noise] for part in parts])
        shares = self.centres.new_tensor([[part.share] for part in parts])
        heights = shares.log() - images[0].numel() * noises.log()
        self.register_buffer("precisions", 1 / noises.square())
        self.register_buffer("offsets", heights - self.precisions * self.centres.square().sum(3) / 2)
        self.register_buffer("probabilities", torch.stack(probabilities))
        self.eval()

    def log_weights(self, images: torch.Tensor) -> torch.Tensor:
        """Compute log p(received | stored image, draw) up to a constant, as draws x N x stored.

        The first axis has length 1 where the threat model does not depend on the draw.
        """
        received = images.flatten(1).double()
        products = (received @ self.centres.flatten(0, 2).T).unflatten(1, self.centres.shape[:3])
        closeness = products - received.square().sum(1).view(-1, 1, 1, 1) / 2
        return (self.precisions * closeness + self.offsets).logsumexp(2).transpose(0, 1)

    def draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        log_weights = self.log_weights(images)
        if not self.soft:
            return self._mixture(log_weights)
        exact = self._mixture(log_weights.detach())
        deviation = log_weights.detach().std(2, correction=0).mean(0)[:, None]
        soft = self._mixture(log_weights / (deviation / _SOFT_DEVIATION).clamp(min=1))
        return exact[0] + (soft[0] - soft[0].detach()), exact[1] + (soft[1] - soft[1].detach())

    def _mixture(self, log_weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # Normalised in logs first: in 784 dimensions every a underflows.
        mixed = log_weights.softmax(2) @ self.probabilities
        each = mixed.clamp(min=torch.finfo(torch.float64).tiny ** 0.5).log()
        if self.online:
            return each, log_weights.logsumexp(2).expand(len(each), -1).log_softmax(0)
        return each, torch.full_like(each[..., 0], -math.log(len(each)))

    def surfaces(self) -> list[Predictive]:
        """Return this model, and a copy with the same outputs but the gradient of flatter weights.

        One stored image takes nearly all the weight, so the exact gradient does not lead to any other.
        """
        softened = copy.copy(self)
        softened.soft = True
        return [self, softened]

    def objectives(self, labels: torch.Tensor) -> list[Objective]:
        """Return one loss: the log odds that the input came from a stored image that gets a wrong class.

        The label's likelihood is a poor guide. Most of its gradient comes from the nearest stored image's own
        small probabilities for other classes, and not from the stored images of those classes.
        """
        predicted = self.task.decide(self.probabilities)
        wrong = self.task.fooled(predicted[:, None], labels[:, None])  # draws x N x stored

        def log_odds_of_wrong(images: torch.Tensor) -> torch.Tensor:
            log_weights = self.log_weights(images)
            joint = log_weights if self.online else log_weights.log_softmax(2)
            of_wrong, of_right = (
                torch.where(chosen, joint, torch.finfo(joint.dtype).min).logsumexp((0, 2))
                for chosen in (wrong, ~wrong)
            )
            return of_wrong - of_right

        return [log_odds_of_wrong]
