"""Keeping PyTorch usable in the children of a host program that forks, as gunicorn's --preload does."""

import ctypes
import os
import sys
from functools import cache, partial

import torch

_OMP_PAUSE_SOFT = 1


@cache
def survive_forks() -> None:
    """From now on, end OpenMP's idle threads before each fork. Both processes start new ones as needed.

    With GNU OpenMP, which PyTorch uses on Linux, a child otherwise waits for ever for its parent's threads.
    """
    if sys.platform != "linux":
        return
    # Through PyTorch's own library, since other packages bring other copies of OpenMP.
    if pause := getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None):
        os.register_at_fork(before=partial(pause, _OMP_PAUSE_SOFT))
    else:  # older than OpenMP 5. One thread waits for no other.
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))
