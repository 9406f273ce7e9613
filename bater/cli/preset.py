"""`bater preset`: write a preset's values to params.yaml."""

import argparse
from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.settings import parse_settings
from bater.workflow import params, presets
from bater.workflow.documents import flatten
from bater.workflow.edits import editing
from bater.workflow.placement import notices, place
from bater.workflow.scaffold import require_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="leave it out to list the presets")
    parser.add_argument("--data", type=Path, metavar="PATH", help="your copy of the images")


def run(args: argparse.Namespace) -> int:
    if args.name is not None:
        print(*_apply(args.name, args.data and args.data.expanduser(), Path.cwd()), sep="\n")
    elif args.data is not None:
        raise InputError("--data goes with a preset's name. `bater preset` lists them.")
    else:
        purposes = presets.purposes()
        for name, purpose in purposes.items():
            print(f"{name:{max(map(len, purposes))}}  {purpose}")
    return 0


def _is_edited(values: dict[str, Any]) -> bool:
    """Return whether the values match no preset. The device is ignored, since a preset keeps the user's."""
    unedited = (presets.values(name) | {"device": values.get("device")} for name in presets.purposes())
    return values not in unedited


def _apply(name: str, data: Path | None, project: Path) -> list[str]:
    """Write the preset to params.yaml, backing up values that the user edited, and return lines to print."""
    values = presets.values(name)
    require_project(project)
    images = None if data is None else place(data, project)
    file = project / params.FILE
    old = params.read_values(file) if file.exists() else None
    before = flatten(old or {})
    if isinstance(before.get("device"), str):
        values["device"] = before["device"]
    values["data"]["path"] = "" if images is None else images.path
    settings = parse_settings(values)

    lines = []
    with editing() as edits:
        if old is None and file.exists():
            lines.append(f"{file.name} could not be parsed. It is kept as {edits.back_up(file).name}.")
        elif old is not None and _is_edited(old):
            lines.append(f"Your values are kept in {edits.back_up(file).name}.")
        edits.write(file, params.text_for(values, None if old is None else file.read_text("utf-8")))
        if images is not None:
            images.make(project, edits)
    changes = [] if old is None else params.changes(old, values)
    lines += [f"{file.name} {'already' if old and not changes else 'now'} holds the preset {name}.", *changes]
    if images is None and before.get("data.path"):
        lines.append(f"data.path was cleared. To keep it, add --data {before['data.path']}")
    return [*lines, *notices(settings, [images] if images else [], name)]
