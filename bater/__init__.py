"""Detect adversarial images. Start with `bater.load`, or with `bater.fit` for a model of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bater.core.errors import InputError
    from bater.detectors.detector import Detector
    from bater.report.explanation import save_explanation
    from bater.runtime.exported import ExportedDetector
    from bater.runtime.verdicts import Explanation, Verdicts
    from bater.workflow.fit import fit
    from bater.workflow.loading import load

__all__ = [
    "Detector",
    "Explanation",
    "ExportedDetector",
    "InputError",
    "Verdicts",
    "fit",
    "load",
    "save_explanation",
]

_MODULES = {
    "Detector": "detectors.detector",
    "Explanation": "runtime.verdicts",
    "ExportedDetector": "runtime.exported",
    "InputError": "core.errors",
    "Verdicts": "runtime.verdicts",
    "fit": "workflow.fit",
    "load": "workflow.loading",
    "save_explanation": "report.explanation",
}


def __getattr__(name: str) -> Any:
    # Lazy, because every stage imports this file and must not depend on the whole library.
    if name not in __all__:
        raise AttributeError(f"module 'bater' has no attribute {name!r}")
    try:
        return getattr(import_module(f"bater.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if remedy := import_module("bater.core.installed").remedy_for(error, of_the_workflow=True):
            error.add_note(remedy)
        raise
