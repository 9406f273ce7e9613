"""Running the user's function that builds a network. Its name is always typed by the user, never stored."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from bater.core.cluster import send_modules_in
from bater.core.errors import InputError, what_went_wrong

# From the number of classes, or None if that is unknown, to the user's network.
Factory = Callable[[int | None], nn.Module]


def is_factory(name: str) -> bool:
    """Return whether a network's name is meant as FILE.py:FUNCTION, even if it is malformed."""
    return ":" in name or name.endswith(".py")


def split_factory(name: str) -> tuple[Path, str]:
    """Split FILE.py:FUNCTION into the file and the function's name."""
    file, _, function = name.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        raise InputError(
            f"Name your function as FILE.py:FUNCTION, such as my_network.py:build, not {name!r}."
        )
    return Path(file).expanduser(), function


@contextmanager
def users_function(file: Path, name: str, failure: str) -> Iterator[Callable[..., Any]]:
    """Run the file, and yield its function or class. What the user's code raises becomes an InputError."""
    if not file.is_file():
        raise InputError(f"The file {file} does not exist.")
    sys.path.insert(0, str(file.resolve().parent))  # so that the file can import its neighbours
    try:
        function = runpy.run_path(str(file), run_name=file.stem).get(name)
        if not callable(function):
            raise InputError(f"{file} defines no function or class called {name!r}.")
        yield function
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # a training script may parse its arguments as it is run
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(file)]
        where = f", at line {lines[-1]}" if lines else ""
        raise InputError(f"{file}:{name} {failure}{where}. {what_went_wrong(error)}") from None
    finally:
        sys.path.remove(str(file.resolve().parent))


def call_factory(file: Path, function: str, classes: int | None) -> nn.Module:
    """Build the network by a function or class in the file, with `num_classes` if it is taken and known."""
    with users_function(file, function, "builds no network") as factory:
        send_modules_in(file.resolve().parent, Path.cwd())
        parameter = inspect.signature(factory).parameters.get("num_classes")
        if classes is None and parameter is not None and parameter.default is parameter.empty:
            raise InputError(
                f"{file}:{function} requires num_classes, and nothing says how many classes there are. "
                "Give num_classes a default, or list them one a line in --class-names (served.class_names)."
            )
        network = factory() if parameter is None or classes is None else factory(num_classes=classes)
    if not isinstance(network, nn.Module):
        raise InputError(f"{file}:{function} must return a torch.nn.Module, not a {type(network).__name__}.")
    return network
