"""Data-parallel training in the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from bater.core.devices import resolve_device

# Batch norm cannot train on fewer images in one process.
_FEWEST_IMAGES = 2


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank among those that train one network. Without `torchrun` there is only one."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that shows progress and writes files."""
        return self.rank == 0

    def part(self, count: int) -> tuple[slice, float]:
        """This process's rows of a batch, and the weight that makes the group's mean that of the batch."""
        if count < _FEWEST_IMAGES * self.size:
            return slice(None), 1.0
        return slice(self.rank, None, self.size), len(range(self.rank, count, self.size)) * self.size / count

    def synchronised(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the group."""
        # A mixture may send no image through its generator, and some networks have heads that take no part.
        return module if self.size == 1 else DistributedDataParallel(module, find_unused_parameters=True)

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size


ALONE = ProcessGroup()


@contextmanager
def joined(device: torch.device) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """Join the process group, and yield it with this process's device: on CUDA, the GPU of its local rank."""
    if not distributed.is_torchelastic_launched():
        yield ALONE, device
        return
    if device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size()), device
    finally:
        distributed.destroy_process_group()
