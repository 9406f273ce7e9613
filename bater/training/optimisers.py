"""The optimisers of the weights' means and standard deviations, and the learning-rate schedule."""

import math
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

from bater.models.bayesian import BayesianNetwork, Weights
from bater.settings import TrainSettings

# Over a whole training, the starting precision's share falls to e to the minus this.
_DECAY = 15.0
# A shorter training forgets its start only in part, or the noise would swamp the untrained weights.
_LEAST_STEPS = 500
# The quintic iteration of Jordan et al. 2024. It brings singular values near 1, and not to 1.
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
# The root mean square of a step of Adam, in learning rates (Liu et al. 2025). One rate then suits both.
_STEP_SIZE = 0.2
_MUON_WARM_UP = 0.05


@torch.no_grad()
def update_deviations(
    network: BayesianNetwork,
    prior_means: Weights,
    settings: TrainSettings,
    images: int,
    batch_size: int,
    steps: int,
) -> None:
    """Take one of `steps` natural-gradient steps on the deviations, from the gradients that the means hold.

    The ELBO is highest where a weight's precision is the prior's, plus the curvature of the summed NLL
    divided by `kl_weight`. As in Vadam (Khan et al., arXiv 1806.04854), the squared gradient of a batch times
    its size stands in for one image's curvature, and the precision is a running mean.
    """
    kept = math.exp(-_DECAY / max(steps, _LEAST_STEPS))
    prior_precision = settings.prior_std**-2
    pull = settings.kl_weight * prior_precision / images
    for name, mean, log_std in zip(network.names, network.means(), network.log_stds, strict=True):
        assert mean.grad is not None
        offset = mean - prior_means[name] if name in prior_means else mean
        of_nll = mean.grad.add(offset, alpha=-pull)
        target = of_nll.square_().mul_(batch_size * images / settings.kl_weight).add_(prior_precision)
        log_std.copy_(target.lerp_((-2 * log_std).exp_(), kept).log_().mul_(-0.5))


def orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Return a matrix with the same singular vectors, and singular values of about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Adam):
    """Takes orthogonalised Nesterov steps for the groups marked `orthogonal`, and Adam steps for the others.

    PyTorch's own Muon takes no filters, and computes in bfloat16, which many CPUs only emulate.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"] if group.get("orthogonal") else []:
                if weight.grad is not None:
                    self._move(weight, weight.grad, group["lr"], group["betas"][0])
                    weight.grad = None  # so that Adam passes it over
        super().step()

    def _move(self, weight: torch.Tensor, gradient: torch.Tensor, rate: float, momentum: float) -> None:
        # Adam looks for a `step` in each state that it loads.
        state = self.state[weight] = self.state[weight] or {
            "step": torch.tensor(0.0),
            "momentum": torch.zeros_like(weight),
        }
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - momentum), momentum).flatten(1)
        length = rate * _STEP_SIZE * max(ahead.shape) ** 0.5
        weight.sub_(orthogonalise(ahead).view(weight.shape), alpha=length)


def build_optimiser(
    network: BayesianNetwork, adversary: nn.Module, settings: TrainSettings
) -> torch.optim.Adam:
    """Build an optimiser that trains the network to lower the loss, and the adversary to raise it."""
    learning = [each for each in network.classifier.parameters() if each.requires_grad]
    others: list[dict[str, Any]] = [
        {"params": list(network.log_stds), "lr": settings.std_lr or settings.lr},
        {"params": list(adversary.parameters()), "maximize": True},
    ]
    if settings.optimiser == "adam":
        return torch.optim.Adam([{"params": learning}, *others], settings.lr, fused=True)
    return Muon([*muon_groups(network.classifier), *others], settings.lr, fused=True)


def muon_groups(network: nn.Module) -> list[dict[str, Any]]:
    """Return Muon's two groups of the weights that learn: the hidden layers' matrices, and the rest."""
    learning = [each for each in network.parameters() if each.requires_grad]
    layers = [each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d)]
    hidden = {id(layer.weight) for layer in layers[:-1]}
    return [
        {"params": [each for each in learning if id(each) in hidden], "orthogonal": True},
        {"params": [each for each in learning if id(each) not in hidden]},
    ]


def one_cycle(optimiser: torch.optim.Optimizer, steps: int, done: int) -> OneCycleLR:
    """Return a one-cycle schedule that is `done` steps in, and peaks at the optimiser's initial rates.

    Muon needs little warming up, and then falls in a straight line.
    """
    peaks = [group["lr"] for group in optimiser.param_groups]
    cycle = partial(OneCycleLR, optimiser, peaks, total_steps=max(steps, 4))
    if isinstance(optimiser, Muon):
        warm_up = max(_MUON_WARM_UP, 2 / max(steps, 4))
        cycle = partial(cycle, pct_start=warm_up, anneal_strategy="linear")
    fresh = cycle()  # which also writes the rates that a resumed one reads
    return cycle(last_epoch=done - 1) if done else fresh
