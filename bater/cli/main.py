"""The `bater` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from bater.core.errors import InputError
from bater.core.installed import installed_version, is_runtime_alone, remedy_for
from bater.core.text import set_up_console

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

_COMMANDS = {
    "init": "make a git + DVC project that is ready for dvc repro",
    "preset": "write a preset's values to params.yaml",
    "verdict": "answer whether a run's detector should be deployed; a gate for CI",
    "scan": "classify images, and flag those that look adversarial",
    "serve": "put a detector behind HTTP, for image files and for KServe and Triton clients",
    "explain": "draw why an image got its verdict: the signals, and where the evidence lies",
    "export": "write a detector as one ONNX file, from images to verdicts",
    "evaluate": "judge a saved detector on your own clean and attacked images",
    "recalibrate": "reset the alarm's threshold on your own clean images",
    "audit": "find the few rows of a table that would flip a regression's conclusion",
    "stage": "run one stage of the workflow (dvc repro does this for you)",
}
_IN_THE_RUNTIME = ("scan", "serve", "evaluate", "recalibrate")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand that the arguments name, and return the exit code."""
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except ModuleNotFoundError as error:
        if (remedy := remedy_for(error)) is None:
            raise
        print(f"error: {remedy}", file=sys.stderr)
        return EXIT_BAD_INPUT


def _run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="bater", description="Detect adversarial images, and audit models for poisoning."
    )
    parser.add_argument("--version", action="version", version=f"bater {installed_version()}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    usable = _IN_THE_RUNTIME if is_runtime_alone() else _COMMANDS
    for name, purpose in _COMMANDS.items():
        listed = purpose if name in usable else "(needs the whole of bater)"
        command = commands.add_parser(name, help=listed, description=purpose)
        if name in arguments[:1]:  # the others are not imported, since PyTorch takes seconds
            module = import_module(f"bater.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    parsed = parser.parse_args(arguments)
    set_up_console()
    try:
        return parsed.run(parsed)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
