"""Detect adversarial images with a Bayesian neural network. Start with `bater.load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bater.core.errors import InputError
    from bater.detectors.deployed import Detector, Verdicts, load

__all__ = ["Detector", "InputError", "Verdicts", "load"]


def __getattr__(name: str) -> Any:
    # Lazy, because every stage imports this file and must not depend on the whole library.
    if name not in __all__:
        raise AttributeError(f"module 'bater' has no attribute {name!r}")
    return getattr(
        import_module("bater.core.errors" if name == "InputError" else "bater.detectors.deployed"), name
    )
