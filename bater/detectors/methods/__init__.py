"""The detectors, one a file. The file's name is the value of `detector.name`, and it defines `METHOD`."""

from importlib import import_module
from pkgutil import iter_modules

from bater.core.errors import InputError, did_you_mean, listing
from bater.detectors.method import Method


def method_names() -> list[str]:
    return sorted(module.name for module in iter_modules(__path__))


def method_named(name: str, key: str = "detector.name") -> type[Method]:
    # Only a file of this folder, since the name may come from a stored detector.
    if name not in (known := method_names()):
        raise InputError(f"{key} is {name!r}.{did_you_mean(name, known)} It takes {listing(known, 20)}.")
    return import_module(f"{__name__}.{name}").METHOD
