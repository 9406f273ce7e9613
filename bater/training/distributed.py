"""Data-parallel training in the processes that `torchrun` starts."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from bater.models.devices import resolve_device

# Batch norm cannot train on fewer images in one process.
_FEWEST_IMAGES = 2


class _EveryParameter(nn.Module):
    """Adds zero times each parameter to a module's loss, since DDP waits for every gradient.

    A mixture may send no image through its generator, and some networks have heads that take no part.
    """

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *arguments: object) -> tuple[torch.Tensor, ...]:
        loss, *others = self.inner(*arguments)
        return loss + 0 * sum(each.sum() for each in self.parameters() if each.requires_grad), *others


@dataclass(frozen=True)
class ProcessGroup:
    """Holds this process's rank and the number that train together, which is 1 without `torchrun`."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that shows progress and writes files."""
        return self.rank == 0

    def part(self, count: int) -> tuple[slice, float]:
        """Return this process's rows of a batch, and the weight that makes the group's mean the batch's."""
        if count < _FEWEST_IMAGES * self.size:
            return slice(None), 1.0
        return slice(self.rank, None, self.size), len(range(self.rank, count, self.size)) * self.size / count

    def synchronised(self, module: nn.Module) -> nn.Module:
        """Wrap a module whose first output is the loss, so that the group averages its gradients."""
        return module if self.size == 1 else DistributedDataParallel(_EveryParameter(module))

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size


ALONE = ProcessGroup()


@contextmanager
def join_group(device: torch.device) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """Join the process group, and yield it with this process's device: on CUDA, the GPU of its local rank."""
    if not distributed.is_torchelastic_launched():
        yield ALONE, device
        return
    if device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        with warnings.catch_warnings():
            # DDP also compares the strides of axes of length one, as in the filters for grey images.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
            yield ProcessGroup(distributed.get_rank(), distributed.get_world_size()), device
    finally:
        distributed.destroy_process_group()
