"""Turning `--model` and `--weights` of `bater init` into parameters and into links to the user's files."""

from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.models.catalogue import is_published, pinned_name
from bater.models.factory import is_factory, split_factory
from bater.models.loaders.from_huggingface import download_huggingface
from bater.workflow.placement import Placement, place


def name_model(
    values: dict[str, Any], name: str, weights: Path | None, project: Path
) -> tuple[Path | None, list[Placement]]:
    """Set `model.name` and `model.weights` in `values`. Return the weights' path and the files to link to.

    A downloaded model is named with its revision, so that later runs get the same files.
    """
    placements = []
    if is_factory(name):
        file, function = split_factory(name)
        placements.append(place(file.expanduser(), project, "--model", "network", tracked=True))
        name = f"{placements[-1].path}:{function}"
    elif (folder := Path(name).expanduser()).is_dir() and any(folder.glob("*config.json")):
        if weights is not None:
            raise InputError(
                f"--model is the folder {folder}, which has its own weights. Leave out --weights."
            )
        name, weights = "hf", folder
    elif name.partition("/")[0] not in ("timm", "torchvision", "hf") or "/" not in name:
        raise InputError(
            f"--model is {name!r}. It takes timm/NAME, torchvision/NAME, hf/ORG/NAME, a Hugging Face folder "
            "with a config.json, or FILE.py:FUNCTION."
        )
    elif is_published(name):
        name = name if weights else pinned_name(name)
    elif weights is None or not weights.is_dir():
        name = f"{name.partition('@')[0]}@{download_huggingface(name, weights is None).name}"
    values["model"]["name"] = name
    if weights is not None:
        placements.append(place(weights, project, "--weights", "weights"))
        values["model"]["weights"] = placements[-1].path
    return weights, placements
