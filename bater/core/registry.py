"""Choosing one module of a package by a name in params.yaml."""

from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from bater.core.errors import InputError, did_you_mean, listing


@dataclass(frozen=True)
class Registry:
    """The modules of `package`, each of which defines `attribute`. A module's file name is its name.

    Only a module that is asked for is imported, so a stage's fingerprint can leave out the others.
    """

    package: str
    attribute: str

    def names(self) -> list[str]:
        return sorted(module.name for module in iter_modules(import_module(self.package).__path__))

    def load(self, name: str, key: str) -> Any:
        """The `attribute` of the module `name`. An unknown name raises an InputError about `key`."""
        # Only a file of this package, since the name may come from a stored detector.
        if name not in (known := self.names()):
            raise InputError(f"{key} is {name!r}.{did_you_mean(name, known)} It takes {listing(known, 20)}.")
        return getattr(import_module(f"{self.package}.{name}"), self.attribute)
