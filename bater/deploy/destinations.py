"""Checking where output will go, before the slow work."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from bater.core.errors import InputError


def require_writable(out: Path) -> None:
    """Raise InputError unless the folder above `out` is writable: output is written there, then renamed."""
    target = Path(os.path.realpath(out))
    if target.is_symlink():
        raise InputError(f"{out} cannot be written: it is a link that leads back to itself.")
    above = next((folder for folder in target.parents if os.path.lexists(folder)), target)
    if not above.is_dir():
        raise InputError(f"{out} cannot be written: {above} is not a folder.")
    if not os.access(above, os.W_OK | os.X_OK):
        raise InputError(f"{out} cannot be written: {above} is read-only.")


def require_results_file(
    out: Path, inputs: Iterable[Path], is_own: Callable[[Path], bool], flag: str = "--out"
) -> None:
    """Raise InputError unless `out` is writable, is no input, and is new, empty or an earlier result.

    `is_own` tells whether the same command wrote an existing file.
    """
    require_writable(out)
    if not out.exists():
        return
    if not out.is_file():
        raise InputError(f"{out} exists and is not a file.")
    for file in inputs:
        with suppress(OSError):  # the scan reports an input that is missing
            if file.samefile(out):
                raise InputError(f"{out} is one of the inputs. Write the results to another file.")
    if out.stat().st_size and not is_own(out):
        raise InputError(
            f"This would replace {out}, which this command did not write. Name another file with {flag}."
        )
