"""Recording the files that the user's factory opens, such as its weights, which no parameter names."""

import os
import sys
import sysconfig
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn

from bater.models.factory import Factory

# Libraries read their own files, settings and downloads from these, and they differ between machines.
_NOT_THE_USERS = [
    *("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "~/.cache", "~/.config", "~/.local/lib"),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
]


class RecordingFactory:
    """Wraps a factory, and records the files that are opened for reading while it runs."""

    def __init__(self, factory: Factory) -> None:
        self._factory, self._recording = factory, False
        self._opened: list[Path] = []
        sys.addaudithook(self._note)

    def __call__(self, classes: int | None) -> nn.Module:
        storage = torch.UntypedStorage
        # safetensors opens a file outside Python, where no audit event tells of it, and then maps it here.
        with patch.object(storage, "from_file", wraps=storage.from_file) as mapping:
            self._recording = True
            try:
                network = self._factory(classes)
            finally:
                self._recording = False
        self._opened += [Path(call.args[0]).absolute() for call in mapping.call_args_list]
        return network

    @property
    def files(self) -> list[Path]:
        """The user's data files that the factory has read so far."""
        return [path for path in dict.fromkeys(self._opened) if path.is_file() and _is_users_data(path)]

    def _note(self, event: str, arguments: tuple) -> None:
        if self._recording and event == "open":
            file, _, flags = arguments
            if not isinstance(file, int) and not flags & os.O_WRONLY:
                self._opened.append(Path(os.fsdecode(file)).absolute())


def _is_users_data(path: Path) -> bool:
    """Return whether a file is neither code, which the fingerprints cover, nor part of a library."""
    if path.suffix in (".py", ".pyc") or "site-packages" in path.parts:
        return False
    return not any(path.is_relative_to(Path(folder).expanduser()) for folder in _NOT_THE_USERS)
