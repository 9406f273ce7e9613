"""`Attack`, the base class of attacks on the classifier, and the model that such an attack differentiates."""

from abc import ABC, abstractmethod
from functools import partial

import foolbox
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from bater.attacks import runner
from bater.attacks.ball import through_8_bits, to_8_bits, usable_budget
from bater.attacks.gradients import per_image
from bater.attacks.preprocessing import behind_preprocessing
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import mixed_precision
from bater.models.model import log_predictive
from bater.runtime.description import CUSTOM, ONNX
from bater.settings import AttackSettings

_FULL_STEPS = 2


class AttackTarget(nn.Module):
    """Computes log predictive probabilities over `draws` fresh weight draws, and so averages gradients.

    Foolbox's own wrapper averages logits, which is not the prediction that is deployed. A network that is
    deployed unchanged is attacked with no noise, or through its second network if it has no gradient. The
    input is the original images, rounded first if `sees_8_bits`. Where the graphs of all draws would not fit
    in memory, the backward pass rebuilds each. Of an attack's `steps`, all but the last few run a served
    model from a library in bfloat16, where the hardware has it.
    """

    def __init__(
        self, network: BayesianNetwork, draws: int, sees_8_bits: bool = False, steps: int = 0
    ) -> None:
        super().__init__()
        spec = network.spec
        predictor = network if spec.mode == "bayesian" else network.differentiable
        self.predictor = behind_preprocessing(predictor, spec.preprocessing)
        self.draws = draws if spec.mode == "bayesian" else 1
        self.sees_8_bits = sees_8_bits
        of_a_library = spec.preprocessing is not None and spec.name not in (CUSTOM, ONNX)
        self.rough_steps = steps - _FULL_STEPS if of_a_library and spec.mode == "unchanged" else 0
        self.eval()
        self.graph_bytes = 0
        if self.draws > 1:
            self.graph_bytes = self.draws * runner.graph_bytes(network.classifier, spec.shape, network.device)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.sees_8_bits:
            images = through_8_bits(images)
        predict = self.predictor.__call__
        if images.requires_grad and len(images) * self.graph_bytes > runner.BATCH_BYTES:
            # It restores the random state, so the backward pass draws the same weights again.
            predict = partial(checkpoint, self.predictor, use_reentrant=False)
        self.rough_steps -= 1
        with mixed_precision(images.device, self.rough_steps >= 0):
            return log_predictive(torch.stack([predict(images) for _ in range(self.draws)]))


class Attack(ABC):
    """An attack on the classifier. It returns an image for every input, whether or not that fools the model.

    `name` is fgsm, pgd, cw or a key of attack.extra, and `settings.of(name)` holds the attack's own values.
    `others` are clean images of the fitting split, for an attack that starts from one of another class.
    """

    # Whether the attack looks for the smallest change, which rounding afterwards would undo.
    minimises = False
    # The number of its steps of gradient ascent within a fixed budget, if it is of that kind.
    steps = 0

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        self.name, self.others = name, others
        self.draws, self.round_to_8_bits = settings.of(name).draws, settings.round_to_8_bits

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Return the result of `perturb`, clipped to [0, 1] and rounded as the settings ask."""
        target = AttackTarget(network, self.draws, self.minimises and self.round_to_8_bits, self.steps)
        model = foolbox.PyTorchModel(target, bounds=(0, 1), device=network.device)
        attacked = self.perturb(model, images, labels).detach().clamp(0, 1)
        return to_8_bits(attacked) if self.round_to_8_bits else attacked

    @abstractmethod
    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Return attacked copies of `images`, N x C x H x W in [0, 1], within the attack's own budget.

        `model(images)` gives differentiable log probabilities, averaged over fresh weight draws. With a
        Foolbox attack, use its `run`: calling it adds its own verdict, from one more random draw.
        """


class LinfAttack(Attack):
    """A Foolbox attack within the L-inf budget `attack.eps`. A subclass sets `method`."""

    method: foolbox.attacks.base.FixedEpsilonAttack

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        self.eps = usable_budget(settings.eps, settings.round_to_8_bits)

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.eps == 0:
            return images
        attacked = self.method.run(model, images, labels, epsilon=self.eps)
        return attacked.clamp(images - self.eps, images + self.eps)


def keep_source_if_black(images: torch.Tensor, attacked: torch.Tensor) -> torch.Tensor:
    """Return `attacked`, with the clean image in place of each all-black one.

    Where it finds nothing, Foolbox returns a black image, which the network may well misclassify.
    """
    return torch.where(per_image((attacked == 0).flatten(1).all(1)), images, attacked)
