"""`Registry`, which finds a plug-in module of a package by the name that params.yaml gives."""

import re
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from bater.core.errors import InputError, did_you_mean, listing


@dataclass(frozen=True)
class Registry:
    """A lookup of the modules in `package` that define `attribute`, by their file names.

    Only a module that is asked for is imported, so a stage's fingerprint can leave out the others.
    """

    package: str
    attribute: str
    # A second package to look in.
    also: str = ""

    def names(self) -> list[str]:
        """Return the names of the modules that define the attribute."""
        return sorted(self._packages)

    @cached_property
    def _packages(self) -> dict[str, str]:
        return {
            file.stem: package
            for package in filter(None, [self.also, self.package])
            for file in Path(import_module(package).__path__[0]).glob("[a-z]*.py")
            if re.search(rf"(?m)^{self.attribute} ?[=:]|^def {self.attribute}\(", file.read_text("utf-8"))
        }

    def load(self, name: str, key: str) -> Any:
        """Return the `attribute` of the module `name`. An unknown name raises an InputError about `key`."""
        # Only a file of this package, since the name may come from a stored detector.
        if name not in (known := self.names()):
            raise InputError(f"{key} is {name!r}.{did_you_mean(name, known)} It takes {listing(known, 40)}.")
        return getattr(import_module(f"{self._packages[name]}.{name}"), self.attribute)
