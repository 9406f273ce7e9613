"""The files behind `bater init --model` and `--weights`, as a project names them."""

from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.networks.factory import is_factory, split_factory
from bater.project.placement import Placement, place


def name_model(
    values: dict[str, Any], name: str, weights: Path | None, project: Path
) -> tuple[Path | None, list[Placement]]:
    """Set `model.name` and `model.weights`. Returns the weights, and the files that the project links to."""
    placements = []
    if is_factory(name):
        file, function = split_factory(name)
        placements.append(place(file.expanduser(), project, "--model", "network", tracked=True))
        name = f"{placements[-1].path}:{function}"
    elif (folder := Path(name).expanduser()).is_dir() and (folder / "config.json").is_file():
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
    values["model"]["name"] = name
    if weights is not None:
        placements.append(place(weights, project, "--weights", "weights"))
        values["model"]["weights"] = placements[-1].path
    return weights, placements
