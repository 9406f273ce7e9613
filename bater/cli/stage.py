"""`bater stage`: run a packaged stage in the current project."""

import argparse
import runpy
import sys
from pathlib import Path

from bater.core.errors import InputError, did_you_mean
from bater.workflow import fingerprints, graph, packaged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("arguments", nargs="*", default=[], metavar="ARG", help="such as an attack's name")


def run(args: argparse.Namespace) -> int:
    names = packaged.scripts()
    if args.name not in names:
        raise InputError(
            f"There is no stage {args.name!r}.{did_you_mean(args.name, names)} "
            f"The stages are {', '.join(names)}. For an old dvc.yaml, run `bater init . --upgrade`."
        )
    if not Path("params.yaml").is_file():
        raise InputError("There is no params.yaml here. Run this in a project's top folder.")
    arguments = args.arguments
    if args.name == fingerprints.SCRIPT:
        graph.require_current(" ".join(arguments))
        arguments = []
    # First on the path, since the project may have a folder called stages.
    sys.path.insert(0, str(packaged.root()))
    sys.argv = [args.name, *arguments]
    runpy.run_module(f"stages.{args.name}", run_name="__main__", alter_sys=True)
    return 0
