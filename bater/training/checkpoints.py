"""Checkpoints of an unfinished training, so that it can resume after an interruption."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from bater.core.errors import InputError
from bater.models.tensors import read_tensors, write_tensors

Curve = list[list[float]]


@dataclass
class Checkpoints:
    """Saves and restores the state of one training in one file.

    `identity` names all that the training depends on. A checkpoint with another identity is never resumed.
    """

    path: Path
    identity: str
    every_seconds: float = 60.0

    def __post_init__(self) -> None:
        self._last = time.monotonic()

    def offer(self, step: int, learners: nn.Module, optimiser: torch.optim.Optimizer, curve: Curve) -> None:
        """Save a checkpoint, unless the last one is less than `every_seconds` old."""
        if time.monotonic() - self._last < self.every_seconds:
            return
        state = {
            "identity": self._tag(),
            "step": torch.tensor(step),
            "curve": torch.tensor(curve, dtype=torch.float64),
            "random": torch.get_rng_state(),
            **{f"weights/{name}": value for name, value in learners.state_dict().items()},
        }
        if (device := next(learners.parameters()).device).type == "cuda":
            state["gpu_random"] = torch.cuda.get_rng_state(device)
        for number, moments in optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{number}/{name}": value for name, value in moments.items()}
        write_tensors(self.path, state)
        self._last = time.monotonic()

    def resume(self, learners: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, Curve]:
        """Restore the weights, optimiser and random state, and return the steps done and their curve."""
        try:
            state = read_tensors(self.path)
        except InputError:  # there is none, or it is damaged
            return 0, []
        if "identity" not in state or not torch.equal(state["identity"], self._tag()):
            return 0, []
        weights = learners.state_dict()
        weights.update({name: state[f"weights/{name}"] for name in weights})
        learners.load_state_dict(weights)
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in state.items():
            if key.startswith("optimiser/"):
                _, number, name = key.split("/")
                # Laid out like its weight again, since the fused optimiser walks both in memory order.
                laid_out = torch.empty_like(parameters[int(number)]).copy_(value) if value.ndim else value
                moments.setdefault(int(number), {})[name] = laid_out
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        torch.set_rng_state(state["random"])
        if "gpu_random" in state:
            torch.cuda.set_rng_state(state["gpu_random"], parameters[0].device)
        return int(state["step"]), state["curve"].tolist()

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _tag(self) -> torch.Tensor:
        return torch.tensor(list(self.identity.encode()), dtype=torch.uint8)
