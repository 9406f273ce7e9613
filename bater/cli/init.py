"""`bater init`: make a git + DVC project that runs the installed package's stages."""

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from bater.core.errors import InputError
from bater.project import params, presets, repository, scaffold
from bater.project.choices import Choice, choose
from bater.project.images import place
from bater.project.notices import needs_data, notices
from bater.settings import parse_settings

_MESSAGE = "Start a bater project"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder, or one with files of yours")
    parser.add_argument(
        "--data", type=Path, metavar="PATH", help="your images; without --preset, values are chosen for them"
    )
    parser.add_argument("--preset", metavar="NAME", help="start from this preset; `bater preset` lists them")
    parser.add_argument(
        "--upgrade", action="store_true", help="renew a project's generated files for the installed bater"
    )


def run(args: argparse.Namespace) -> int:
    project = args.folder.expanduser()
    if not args.upgrade:
        lines = _create(project, args.data and args.data.expanduser(), args.preset)
    elif args.data is None and args.preset is None:
        lines = scaffold.upgrade(project)
    else:
        raise InputError(
            "--upgrade keeps your values, so it takes no --data or --preset. Use `bater preset`."
        )
    print(*lines, sep="\n")
    return 0


def _create(project: Path, data: Path | None, preset: str | None) -> list[str]:
    scaffold.require_room(project)
    images = None if data is None else place(data, project)
    if data is not None and preset is None:
        choice = choose(data)
    else:
        preset = presets.BASE if preset is None else preset
        choice = Choice(presets.values(preset), [f"{params.FILE} holds the preset {preset}."])
    choice.values["data"]["path"] = "" if images is None else images.path
    settings = parse_settings(choice.values)
    files = scaffold.create(project, choice.values, images)

    lines = [f"Made a project in {project}.", *choice.notes]
    if preset is None:
        chosen = params.changes(presets.values(presets.BASE), choice.values)
        lines += [f"Chosen in {params.FILE} (default -> yours):", *chosen]
    lines += notices(settings, images, preset)
    commands = [] if project.resolve() == Path.cwd() else [f"cd {shlex.quote(str(project))}"]
    try:
        repository.commit(project, files, _MESSAGE)
    except InputError as error:
        lines.append(f"Nothing is committed yet, and `dvc exp run` needs a commit: {error}")
        if isinstance(error, repository.NoIdentityError):
            commands += ['git config user.name "Your Name"', "git config user.email you@example.com"]
        commands += [shlex.join(["git", "add", *files]), f'git commit -m "{_MESSAGE}"']
    if needs_data(settings):
        commands.append(f"bater preset {preset} --data PATH")
    commands += [*_path_command(), "dvc repro", "bater scan IMAGES..."]
    return [*lines, "", "Next:", *(f"  {command}" for command in commands)]


def _path_command() -> list[str]:
    """The command that puts this Python first on PATH, if it is not, since the stages run `python`."""
    ours, found = Path(sys.executable).parent, shutil.which("python")
    if found is not None and Path(found).parent == ours:
        return []
    return [f'export PATH={shlex.quote(str(ours))}:"$PATH"']
