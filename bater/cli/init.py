"""`bater init`: make a git + DVC project that runs the installed package's stages."""

import argparse
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import get_args

from bater.core.errors import InputError
from bater.core.text import number
from bater.settings import parse_settings
from bater.settings.served import Interpolation
from bater.workflow import params, presets, repository, scaffold
from bater.workflow.choices import Choice, choose, describe_data
from bater.workflow.placement import Placement, needs_data, notices, place

_MESSAGE = "Start a bater project"
_PREPROCESSING = ("resize", "crop", "interpolation", "mean", "std", "preprocess")
_OF_A_GUARD = ("labels", "class-names", "fast", "multi-label", "protect", "witness", "witness-weights")
_OF_A_MODEL = ("weights", "fpr", "harden", *_OF_A_GUARD, *_PREPROCESSING)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=_path, metavar="DIR", help="a new folder, or one with files of yours")
    parser.add_argument(
        "--data", type=_path, metavar="PATH", help="your images; without --preset, values are chosen for them"
    )
    parser.add_argument("--preset", metavar="NAME", help="start from this preset; `bater preset` lists them")
    served = parser.add_argument_group(
        "to guard a model that you already serve, on the photos in --data"
    ).add_argument
    served(
        "--model",
        metavar="NAME",
        help="timm/NAME[@REVISION], torchvision/NAME, hf/ORG/NAME[@REVISION], a folder of a Hugging Face "
        "model, an adapter or a timm model, FILE.onnx, or FILE.py:FUNCTION",
    )
    served("--weights", type=_path, metavar="FILE", help="yours, as .safetensors, .pt, .pth, .ckpt or .bin")
    served(
        "--labels",
        type=_path,
        metavar="FILE.csv",
        help="files and their classes; by default PATH/labels.csv, or none",
    )
    served("--class-names", type=_path, metavar="FILE", help="one name a line, in the order of the outputs")
    served("--fpr", type=number, metavar="X", help="share of clean photos to flag (default: 0.05)")
    served(
        "--fast",
        action="store_true",
        default=None,
        help="a detector that costs less to run and catches less, by default with no witness",
    )
    served(
        "--multi-label",
        nargs="?",
        const=[0.5],
        type=_thresholds,
        metavar="THRESHOLD",
        help="each output is a label that is on above this probability (default: 0.5), or give one for each",
    )
    served(
        "--protect",
        type=_names,
        metavar="CLASS[,CLASS...]",
        help="the mistakes that matter: a photo of these classes gets another answer, or one of these labels "
        "changes (default: any mistake)",
    )
    served(
        "--witness",
        metavar="NAME|none",
        help="timm/NAME or torchvision/NAME to train, or randomised (default: by the number of photos)",
    )
    served("--witness-weights", type=_path, metavar="FILE", help="a file of weights for it to start from")
    served(
        "--harden",
        nargs="?",
        const="4/255",
        type=_budget,
        metavar="EPS",
        help="fine-tune the model against L-inf attacks (default: 4/255); needs labelled photos",
    )
    step = parser.add_argument_group(
        "that model's preprocessing, which --weights, FILE.onnx and FILE.py:FUNCTION need"
    ).add_argument
    step(
        "--resize", type=_sides, metavar="N|HxW", help="the short side, or the height and width to squash to"
    )
    step("--crop", type=_sides, metavar="HxW", help="the centre that is kept; a resize to HxW needs none")
    step(
        "--interpolation",
        choices=get_args(Interpolation),
        metavar="NAME",
        help="Pillow's filter, OpenCV's, or PyTorch's on a tensor: %(choices)s",
    )
    step("--mean", type=_channels, metavar="R,G,B", help="subtracted from pixels in [0, 1]; 0 for none")
    step("--std", type=_channels, metavar="R,G,B", help="which then divides them; 1 for none")
    step(
        "--preprocess",
        metavar="FILE.py:FUNCTION",
        help="your own code, from a photo's path to the network's input; the steps are found from it",
    )
    parser.add_argument(
        "--ci", action="store_true", help="also write a GitHub workflow that reruns and gates pull requests"
    )
    parser.add_argument(
        "--upgrade", action="store_true", help="renew a project's generated files for the installed bater"
    )


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _names(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("name at least one class")
    return names


def _sides(text: str) -> list[int]:
    if not re.fullmatch(r"[0-9]+([xX][0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no size. Write one as 256 or 224x224")
    return [int(side) for side in text.lower().split("x")]


def _channels(text: str) -> list[float]:
    try:
        if len(values := [number(each) for each in text.split(",")]) in (1, 3) and max(values) <= 1:
            return values
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is not one number or three for pixels in [0, 1], such as 0.485,0.456,0.406. "
        "Write values for pixels up to 255 as fractions, such as 127.5/255"
    )


def _thresholds(text: str) -> list[float]:
    with suppress(ValueError):
        if min(values := [number(each) for each in text.split(",")]) > 0 and max(values) < 1:
            return values
    raise argparse.ArgumentTypeError(f"{text!r} is no probability between 0 and 1. DIR goes before the flag")


def _budget(text: str) -> str:
    try:
        if 0 < number(text) <= 1:
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is no budget. Pixels lie in [0, 1], so write one as 4/255. DIR goes before the flag"
    )


def run(args: argparse.Namespace) -> int:
    given = [
        f"--{name}"
        for name in ("data", "preset", "model", *_OF_A_MODEL)
        if vars(args)[name.replace("-", "_")] is not None
    ]
    if args.upgrade and given:
        raise InputError(f"--upgrade keeps your values, so it takes no {given[0]}. Use `bater preset`.")
    if args.model is None and (idle := [flag for flag in given if flag[2:] in _OF_A_MODEL]):
        raise InputError(f"{idle[0]} goes with --model.")
    if args.model is not None and (args.data is None or args.preset is not None):
        raise InputError("--model needs your photos as --data, and takes no --preset.")
    if len(args.mean or []) != len(args.std or []):
        raise InputError("--mean and --std go together, and take as many values each.")
    if args.harden is not None and (idle := [flag for flag in given if flag[2:] in _OF_A_GUARD]):
        raise InputError(
            f"{idle[0]} is for a model that stays as it is, and does not go with --harden. "
            "That reads its labels from the data's layout, such as a folder for each class."
        )
    first, *others = scaffold.upgrade(args.folder) if args.upgrade else _create(args)
    print(first, *([scaffold.add_ci(args.folder)] if args.ci else []), *others, sep="\n")
    return 0


def _choose(args: argparse.Namespace) -> tuple[Choice, list[Placement]]:
    """Return the parameter values with notes on them, and the user's files that the project refers to."""
    placements = [] if args.data is None else [place(args.data, args.folder)]
    if args.model is not None:
        # Late, since they import PyTorch.
        from bater.workflow.hardening import choose_for_hardening
        from bater.workflow.preprocessing import Stated
        from bater.workflow.served import Request, choose_for_served

        stated = Stated(**{name: vars(args)[name] for name in _PREPROCESSING if vars(args)[name]})
        files = args.data, args.model, args.weights, args.labels
        guard = args.protect or (), args.witness, args.witness_weights, args.multi_label or ()
        request = Request(*files, args.fpr, bool(args.fast), args.class_names, stated, *guard)
        if args.harden is None:
            choice, others = choose_for_served(request, args.folder, placements[0])
        else:
            choice, others = choose_for_hardening(request, args.harden, args.folder)
        placements += others
    elif args.data is not None and args.preset is None:
        choice = choose(args.data)
        chosen = params.changes(presets.values(presets.BASE), choice.values)
        choice.notes.extend([f"Chosen in {params.FILE} (default -> yours):", *chosen])
    else:
        preset = presets.BASE if args.preset is None else args.preset
        choice = Choice(presets.values(preset), [f"{params.FILE} holds the preset {preset}."])
        if args.data is not None and not (settings := parse_settings(choice.values)).served.enabled:
            choice.notes.extend(describe_data(args.data, settings.data))
    choice.values["data"]["path"] = placements[0].path if placements else ""
    return choice, placements


def _create(args: argparse.Namespace) -> list[str]:
    """Create and commit the project, and return the lines to print, which end with the next commands."""
    project, preset = args.folder, args.preset
    scaffold.require_room(project)
    choice, placements = _choose(args)
    settings = parse_settings(choice.values)
    files = scaffold.create(project, choice.values, placements)

    lines = [f"Made a project in {project}.", *choice.notes, *notices(settings, placements, preset)]
    lines += repository.cache_notices(project)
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
    network = f" --network {shlex.quote(settings.model.name)}" if ".py:" in settings.model.name else ""
    commands += [*_path_command(), "dvc repro", f"bater scan IMAGES...{network}"]
    return [*lines, "", "Next:", *(f"  {command}" for command in commands)]


def _path_command() -> list[str]:
    """Return a command that puts this Python first on PATH if it is not, since the stages run `python`."""
    ours, found = Path(sys.executable).parent, shutil.which("python")
    if found is not None and Path(found).parent == ours:
        return []
    return [f'export PATH={shlex.quote(str(ours))}:"$PATH"']
