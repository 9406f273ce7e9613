"""Choosing a device, seeding PyTorch, and keeping its threads usable after a fork."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

import torch
from torch import nn

from bater.core.errors import InputError
from bater.core.seeds import step_seed
from bater.models.precision import fast_kernels, repeatable_kernels

_OMP_PAUSE_SOFT = 1
_Module = TypeVar("_Module", bound=nn.Module)


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the named device, or raise an InputError if it is missing. "auto" prefers a GPU to the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, but it is {name!r}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {name}, but PyTorch sees {torch.cuda.device_count()} GPUs here.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the device has bfloat16 in hardware. Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def mixed_precision(device: torch.device, wanted: bool = True) -> Iterator[None]:
    """Compute in bfloat16, if that is `wanted` and the hardware has it."""
    with torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device)):
        yield
    # Within a caller's own autocast, even a disabled one, the rounded weights would outlive their update.
    torch.clear_autocast_cache()


def plain_attention(network: _Module) -> _Module:
    """Switch off timm's fused attention on a CPU, where its gradient takes as long as all else together."""
    for layer in network.modules():
        if hasattr(layer, "fused_attn") and next(network.parameters()).is_cpu:
            layer.fused_attn = False  # type: ignore[assignment]
    return network


@contextmanager
def seeded(seed: int, step: str, device: torch.device | None = None, fast: bool = False) -> Iterator[None]:
    """Seed the global generators, which Foolbox and layer initialisers use, and restore them after.

    `fast` is for training and attacks, which on a GPU take `fast_kernels` in place of repeatable ones.
    """
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(gpus), fast_kernels() if fast and gpus else repeatable_kernels():
        torch.manual_seed(step_seed(seed, step))
        yield


@cache
def survive_forks() -> None:
    """Make every later fork end OpenMP's idle threads first. Both processes start new ones as needed.

    With GNU OpenMP, which PyTorch uses on Linux, a child otherwise waits for ever for its parent's threads.
    """
    if sys.platform != "linux":
        return
    # Through PyTorch's own library, since other packages bring other copies of OpenMP.
    if pause := getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None):
        os.register_at_fork(before=partial(pause, _OMP_PAUSE_SOFT))
    else:  # older than OpenMP 5. One thread waits for no other.
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))
