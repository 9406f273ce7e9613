"""Running the user's own factory function. Only a name that the user typed comes here, never a stored one."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from torch import nn

from bater.core.errors import InputError, what_went_wrong
from bater.core.workers import send_modules_in

# From the number of classes, or None if that is unknown, to the user's network.
Factory = Callable[[int | None], nn.Module]


def is_factory(name: str) -> bool:
    """Whether a network's name is meant as FILE.py:FUNCTION, even if it is malformed."""
    return ":" in name or name.endswith(".py")


def split_factory(name: str) -> tuple[Path, str]:
    """Split FILE.py:FUNCTION into the file and the function's name."""
    file, _, function = name.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        raise InputError(f"Name your network as FILE.py:FUNCTION, such as my_network.py:build, not {name!r}.")
    return Path(file).expanduser(), function


def call_factory(file: Path, function: str, classes: int | None) -> nn.Module:
    """Call a function or a class in the file, with `num_classes` if it takes that and `classes` is known."""
    if not file.is_file():
        raise InputError(f"The network's file {file} does not exist.")
    send_modules_in(file.resolve().parent, Path.cwd())
    sys.path.insert(0, str(file.resolve().parent))  # so that the file can import its neighbours
    try:
        factory = runpy.run_path(str(file), run_name=file.stem).get(function)
        if not callable(factory):
            raise InputError(f"{file} defines no function or class called {function!r}.")
        parameter = inspect.signature(factory).parameters.get("num_classes")
        if classes is None and parameter is not None and parameter.default is parameter.empty:
            raise InputError(
                f"{file}:{function} requires num_classes, and nothing says how many classes there are. "
                "Set served.class_names to a text file with one name a line, or give num_classes a default."
            )
        network = factory() if parameter is None or classes is None else factory(num_classes=classes)
    except InputError:
        raise
    except Exception as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(file)]
        where = f", at line {lines[-1]}" if lines else ""
        raise InputError(f"{file}:{function} builds no network{where}. {what_went_wrong(error)}") from None
    finally:
        sys.path.remove(str(file.resolve().parent))
    if not isinstance(network, nn.Module):
        raise InputError(f"{file}:{function} must return a torch.nn.Module, not a {type(network).__name__}.")
    return network
