"""Computing in full float32, whatever the host program has set, and leaving its flags as they were."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import backends

_FULL = "ieee"
_REDUCED = ("tf32", "bf16")
# Looked up once, since one image's latency shows it.
_CPU_OPERATIONS: list[Any] = [getattr(backends.mkldnn, name) for name in ("matmul", "conv", "rnn")]
_GPU_OPERATIONS: list[Any] = [backends.cuda.matmul, *(getattr(backends.cudnn, n) for n in ("conv", "rnn"))]


class _Overrides:
    """PyTorch's flags belong to the process, so they are restored only as the last thread finishes."""

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._threads: list[int] = []

    def enter(self, on_gpu: bool) -> None:
        with self._lock:
            self._threads.append(threading.get_ident())
            if on_gpu:
                self._set(backends.cudnn, "benchmark", False)
                self._set(backends.cudnn, "deterministic", True)
                self._full_precision([backends.cudnn, *_GPU_OPERATIONS])
            elif any(flags.fp32_precision in _REDUCED for flags in _CPU_OPERATIONS):
                self._full_precision(_CPU_OPERATIONS)

    def leave(self) -> None:
        with self._lock:
            self._threads.remove(threading.get_ident())
            if not self._threads:
                self._undo.close()

    def forget_other_threads(self) -> None:
        """A forked child has only the thread that forked it, and the others will never finish there."""
        self._lock = threading.Lock()
        self._threads = [each for each in self._threads if each == threading.get_ident()]
        if not self._threads:
            self._undo.close()

    def _full_precision(self, levels: list[Any]) -> None:
        self._highest_matmul_precision()
        # From the top down. A flag that inherits its value reads like a set one, and this way is never set.
        for flags in (backends, *levels):
            self._set(flags, "fp32_precision", _FULL)

    def _highest_matmul_precision(self) -> None:
        """Keep the older flag for matmul in step with the newer ones: PyTorch raises where they disagree."""
        try:
            before = torch.get_float32_matmul_precision()
        except RuntimeError:  # the host uses the newer ones
            return
        if before != "highest":
            for flags in (_CPU_OPERATIONS[0], _GPU_OPERATIONS[0]):  # the older flag overwrites both
                self._undo.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
            self._undo.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")

    def _set(self, flags: Any, name: str, value: object) -> None:
        if (before := getattr(flags, name)) != value:
            self._undo.callback(setattr, flags, name, before)
            setattr(flags, name, value)


_OVERRIDES = _Overrides()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_OVERRIDES.forget_other_threads)


@contextmanager
def repeatable_kernels(device: torch.device | None = None) -> Iterator[None]:
    """Keep convolutions and matrix products in full float32, and make cuDNN deterministic.

    PyTorch may otherwise pick kernels by timing, and round to TF32 or bfloat16, which moves scores.
    With no device, it covers a GPU if there is one.
    """
    try:
        _OVERRIDES.enter(torch.cuda.device_count() > 0 if device is None else device.type == "cuda")
        yield
    finally:
        _OVERRIDES.leave()
