"""Turning `--model` and `--weights` of `bater init` into parameters and into links to the user's files."""

import re
from pathlib import Path
from typing import Any

from bater.core.errors import InputError
from bater.models.catalogue import is_published, pinned_name
from bater.models.factory import is_factory, split_factory
from bater.models.loaders.adapters import Adapter
from bater.models.loaders.from_huggingface import download_huggingface, holds_only_an_adapter
from bater.models.loaders.from_libraries import timm_folder_config
from bater.runtime.description import ONNX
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
    elif (path := Path(name).expanduser()).suffix.lower() == ".onnx" or any(path.glob("*config.json")):
        if weights is not None:
            raise InputError(f"--model is {path}, which has its own weights. Leave out --weights.")
        architecture = timm_folder_config(path).get("architecture")
        name, weights = f"timm/{architecture}" if architecture else "hf" if path.is_dir() else ONNX, path
    elif name.partition("/")[0] not in ("timm", "torchvision", "hf") or "/" not in name:
        raise InputError(
            f"--model is {name!r}. It takes timm/NAME, torchvision/NAME, hf/ORG/NAME, a Hugging Face or timm "
            "folder, FILE.onnx or FILE.py:FUNCTION. Give a file of weights as --weights, with one of those."
        )
    elif is_published(name):
        name = name if weights else pinned_name(name)
    elif weights is None and holds_only_an_adapter(folder := download_huggingface(name, True)):
        name, weights = "hf", folder
    if name == "hf" and weights is not None and holds_only_an_adapter(weights):
        name = _base_of(weights)
    if name.startswith("hf/") and (weights is None or weights.is_file() or holds_only_an_adapter(weights)):
        name = (
            f"{name.partition('@')[0]}@{download_huggingface(name, not (weights and weights.is_file())).name}"
        )
    values["model"]["name"] = name
    if weights is not None:
        placements.append(place(weights, project, "--weights", "weights"))
        values["model"]["weights"] = placements[-1].path
    return weights, placements


def _base_of(adapter: Path) -> str:
    """Return the name of the model on the hub that the adapter in this folder was trained on."""
    base = Adapter.read(adapter).base
    if Path(base).exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.@/-]*", base):
        raise InputError(
            f"{adapter} holds an adapter for {base!r}, which is no model on the hub. Copy that model's files "
            f"into the adapter's folder, or give --model hf/ORG/NAME --weights {adapter}."
        )
    return f"hf/{base}"
