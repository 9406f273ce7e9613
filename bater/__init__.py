"""Detect adversarial images. Start with `bater.load`, or with `bater.fit` for a model of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bater.core.errors import InputError
    from bater.detectors.detector import Detector, load
    from bater.report.explanation import save_explanation
    from bater.runtime.verdicts import Explanation, Verdicts
    from bater.workflow.fit import fit

__all__ = ["Detector", "Explanation", "InputError", "Verdicts", "fit", "load", "save_explanation"]

_ELSEWHERE = {
    "fit": "bater.workflow.fit",
    "InputError": "bater.core.errors",
    "save_explanation": "bater.report.explanation",
}


def __getattr__(name: str) -> Any:
    # Lazy, because every stage imports this file and must not depend on the whole library.
    if name not in __all__:
        raise AttributeError(f"module 'bater' has no attribute {name!r}")
    return getattr(import_module(_ELSEWHERE.get(name, "bater.detectors.detector")), name)
