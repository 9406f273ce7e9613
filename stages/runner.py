"""Starting a stage: its settings, its arguments and its errors."""

import argparse
import inspect
import sys
from collections.abc import Callable

from dvc.utils.serialize import load_yaml

from bater.errors import InputError
from bater.settings import parse_settings


def run(stage: Callable[..., None]) -> None:
    """Call `stage(settings, ...)`. Its further arguments come from the command line."""
    parser = argparse.ArgumentParser()
    for name in list(inspect.signature(stage).parameters)[1:]:
        parser.add_argument(name)
    arguments = vars(parser.parse_args())
    try:
        # DVC's own reader, so that we see the values that it hashed. PyYAML takes 1e-4 for text.
        stage(parse_settings(load_yaml("params.yaml")), **arguments)
    except InputError as error:
        sys.exit(f"error: {error}")
