"""Choosing a device, and computing repeatably on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bater.core.errors import InputError
from bater.core.precision import fast_kernels, repeatable_kernels
from bater.core.seeds import step_seed


def resolve_device(name: str | torch.device) -> torch.device:
    """The device with this name, checked to exist. "auto" is a GPU if there is one, and else the CPU."""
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
    """Whether the device computes bfloat16 in hardware. Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def seeded(seed: int, step: str, device: torch.device | None = None, fast: bool = False) -> Iterator[None]:
    """Seed the global generators, which Foolbox and layer initialisers use, and restore them after.

    `fast` is for training and attacks, which on a GPU take `fast_kernels` in place of repeatable ones.
    """
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(gpus), fast_kernels() if fast and gpus else repeatable_kernels():
        torch.manual_seed(step_seed(seed, step))
        yield
