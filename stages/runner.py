"""Running a stage: reading its settings and arguments, and turning its errors into messages."""

import argparse
import ctypes
import gc
import inspect
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dvc.utils.serialize import load_yaml

from bater.core.errors import InputError, is_out_of_memory
from bater.settings import parse_settings
from bater.workflow.fingerprints import Fingerprints
from stages import USUAL_GC_THRESHOLD

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def run(stage: Callable[..., None]) -> None:
    """Call `stage` with the settings in params.yaml, and with its other arguments from the command line."""
    gc.freeze()  # what the imports made, which is then not searched at exit either
    gc.set_threshold(*USUAL_GC_THRESHOLD)
    parser = argparse.ArgumentParser()
    for name in list(inspect.signature(stage).parameters)[1:]:
        parser.add_argument(name)
    arguments = vars(parser.parse_args())
    keep_freed_memory()
    try:
        # DVC's own reader, so that we see the values that it hashed. PyYAML takes 1e-4 for text.
        settings = parse_settings(load_yaml("params.yaml"))
        Fingerprints(settings).refresh(stage.__name__, *arguments.values())
        stage(settings, **arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(
            "error: the GPU is out of memory. Lower train.batch_size for training, attack.batch_size for "
            "the attacks, or sample.passes for the rest. Another program may also be using it."
        )


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pause the garbage collector for imports that a stage makes only if it has something to compute."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, which slows an attack by a quarter."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
