"""The signals, one a file. A file's name is its signal's name, and the file defines `SIGNAL`."""

from typing import TYPE_CHECKING

from bater.core.registry import Registry

if TYPE_CHECKING:
    from bater.signals.signal import Signal

BASELINES = "bater.studies.baselines"
_SIGNALS = Registry(__name__, "SIGNAL", also=BASELINES)


def signal_names() -> list[str]:
    """Return the names of all signals, those of the published baselines included."""
    return _SIGNALS.names()


def signal_class(name: str, key: str = "detector.signals") -> type["Signal"]:
    """Return the class of the signal with this name. An unknown name raises an InputError about `key`."""
    return _SIGNALS.load(name, key)
