"""Choosing PyTorch's kernels: full float32 for scores, and the fastest for training and attacks."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import backends

_FULL = "ieee"
_REDUCED = ("tf32", "bf16")
# Looked up once, since one image's latency shows it.
_CPU_OPERATIONS: list[Any] = [getattr(backends.mkldnn, name) for name in ("matmul", "conv", "rnn")]
_GPU_OPERATIONS: list[Any] = [backends.cuda.matmul, *(getattr(backends.cudnn, n) for n in ("conv", "rnn"))]


def _set(undo: ExitStack, flags: Any, name: str, value: object) -> None:
    if (before := getattr(flags, name)) != value:
        undo.callback(setattr, flags, name, before)
        setattr(flags, name, value)


class _Overrides:
    """Sets PyTorch's precision flags, which all threads share, and restores them as the last thread ends."""

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._threads: list[int] = []

    @property
    def active(self) -> bool:
        return bool(self._threads)

    def enter(self, on_gpu: bool) -> None:
        with self._lock:
            self._threads.append(threading.get_ident())
            if on_gpu:
                _set(self._undo, backends.cudnn, "benchmark", False)
                _set(self._undo, backends.cudnn, "deterministic", True)
            if on_gpu or any(flags.fp32_precision in _REDUCED for flags in _CPU_OPERATIONS):
                self._full_precision(on_gpu)

    def leave(self) -> None:
        with self._lock:
            self._threads.remove(threading.get_ident())
            if not self._threads:
                self._undo.close()

    def forget_other_threads(self) -> None:
        """Drop the parent's other threads in a forked child, where they will never finish."""
        self._lock = threading.Lock()
        self._threads = [each for each in self._threads if each == threading.get_ident()]
        if not self._threads:
            self._undo.close()

    def _full_precision(self, on_gpu: bool) -> None:
        """Set full precision, in an order that never makes another thread's read of an older flag raise."""
        self._highest_matmul_precision()
        with suppress(RuntimeError):  # the host uses the newer ones
            if backends.cudnn.allow_tf32:
                backends.cudnn.allow_tf32 = True  # so that cuDNN's operations no longer follow their parents
        # From the top down. A flag that inherits its value reads like a set one, and this way is never set.
        _set(self._undo, backends, "fp32_precision", _FULL)
        if on_gpu:
            _set(self._undo, backends.cudnn, "fp32_precision", _FULL)
            with suppress(RuntimeError):
                _set(self._undo, backends.cudnn, "allow_tf32", False)
        for flags in _GPU_OPERATIONS if on_gpu else _CPU_OPERATIONS:
            _set(self._undo, flags, "fp32_precision", _FULL)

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


@contextmanager
def fast_kernels() -> Iterator[None]:
    """Let a GPU round to TF32.

    cuDNN does not pick its kernels by timing, which takes seconds for each new size of a batch of photos.
    `repeatable_kernels` comes first, whichever of the two is entered within the other.
    """
    with ExitStack() as undo:
        if not _OVERRIDES.active:
            for flags in (backends.cudnn, backends.cuda.matmul):
                with suppress(RuntimeError):  # the user's code has chosen a precision by the newer flags
                    _set(undo, flags, "allow_tf32", True)
        yield
