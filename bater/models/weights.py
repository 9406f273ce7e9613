"""Reading the user's weights file, and matching its names and shapes, or the published ones, to a network."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from bater.core.errors import InputError, listing
from bater.models.copies import copy_network
from bater.models.pickles import SUFFIXES, read_checkpoint
from bater.models.tensors import read_tensors

State = dict[str, torch.Tensor]

# Auxiliary heads, a loss's class weights and a moving average's count, which only training uses.
_FOR_TRAINING = re.compile(r"(aux[12]|AuxLogits|criterion|b?ce|loss(_fn|_fct|_func|_function)?)\.|n_averaged")
# Older DenseNet files have `norm.1` for `norm1`, and torchvision's ViT files `linear_1` for `0`.
_OLDER_NAMES = {
    r"\.(norm|conv)\.([12])\.": r".\1\2.",
    r"mlp\.linear_1\.": "mlp.0.",
    r"mlp\.linear_2\.": "mlp.3.",
}


def read_weights(path: Path) -> State:
    """Read the tensors of the user's file, which safetensors or, by its suffix, `torch.save` wrote."""
    if not path.is_file():
        raise InputError(f"model.weights is {path}, which is not a file.")
    return read_checkpoint(path) if path.suffix.lower() in SUFFIXES else read_tensors(path)


def with_own_names(weights: State, body: nn.Module) -> State:
    """Return the weights under the network's own names, converted as its library would on loading.

    Only tensors that no prediction uses are left out: those of a loss, and of auxiliary heads.
    """
    own = body.state_dict()
    weights = {
        _current_name(name, own): value
        for name, value in without_wrapper_prefix(weights, body).items()
        if name in own or not _FOR_TRAINING.match(name)
    }
    if not (misfits := _misfits(weights, own)) or misfits <= (head := head_names(body)):
        return weights
    converted = _converted_by_library(weights, body)
    if not _misfits(converted, own) <= head:  # loading will then name what does not fit in the file itself
        return weights
    if resized := [name for name in _of_another_shape(weights, converted) if name in own]:
        print(
            f"The weights are for another image size, so {listing(resized, 3)} are interpolated.",
            file=sys.stderr,
        )
    return converted


def _current_name(name: str, own: State) -> str:
    renamed = (re.sub(older, current, name) for older, current in _OLDER_NAMES.items())
    return next((each for each in (name, *renamed) if each in own), name)


def without_wrapper_prefix(weights: State, body: nn.Module) -> State:
    """Return the weights with a wrapper's prefix removed or added, so that their names match the network's.

    Wrappers are DataParallel (`module.`), torch.compile (`_orig_mod.`) and a LightningModule (often
    `model.`).
    """
    own = body.state_dict().keys()
    lora = sorted(name for name in weights if "lora_" in name)
    if lora and not any("lora_" in name for name in own):
        raise InputError(
            f"The weights hold a LoRA adapter ({listing(lora, 2)}). Give the folder with its "
            "adapter_config.json, or merge it with peft's merge_and_unload() and save the result afresh."
        )
    if not any("_orig_mod." in name for name in own):
        weights = {name.replace("_orig_mod.", ""): value for name, value in weights.items()}
    if own & weights.keys():
        return weights
    for prefix in _prefixes(next(iter(own), "")):
        if all(name.startswith(prefix) for name in own) and any(prefix + name in own for name in weights):
            return {prefix + name: value for name, value in weights.items()}
    matches = Counter(
        prefix for name in weights for prefix in _prefixes(name) if name.removeprefix(prefix) in own
    )
    if len(whole := sorted(prefix for prefix, count in matches.items() if count == len(own))) > 1:
        raise InputError(
            f"model.weights holds the network several times, under {listing(map(repr, whole))}. "
            "Save only the one that you mean."
        )
    prefix = max(sorted(matches), key=matches.__getitem__, default="")
    others = sorted(name for name in weights if not (name.startswith(prefix) or _FOR_TRAINING.match(name)))
    if others:
        raise InputError(
            f"model.weights holds {listing(others, 3)} beside the network, which is under {prefix!r}. If "
            "your predictions use them, build the whole model in a FILE.py:FUNCTION. If not, save the file "
            "without them."
        )
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def implied_classes(body: nn.Module, weights: Mapping[str, torch.Tensor]) -> int | None:
    """Return the weights' number of classes if their head differs in size from the network's, else None."""
    own = body.state_dict()
    heads = [name for name in _of_another_shape(weights, own) if _differ_in_rows(own[name], weights[name])]
    return len(weights[heads[-1]]) if heads else None


def with_new_head(weights: State, body: nn.Module, classes: int) -> State:
    """Return the weights, with the network's own head if they have none or one for other classes."""
    own = body.state_dict()
    fresh = [
        name
        for name in _of_another_shape(weights, own)
        if len(own[name]) == classes and _differ_in_rows(own[name], weights[name])
    ]
    if own.keys() - weights.keys() and not (head := head_names(body)) & weights.keys():
        fresh += head
    return weights | {name: own[name] for name in fresh}


def _prefixes(name: str) -> list[str]:
    return [name[: dot.end()] for dot in re.finditer(r"\.", name)]


def head_names(body: Any) -> set[str]:
    """Return the names of the head's weights: as timm defines it, or else the last linear or conv layer's."""
    if hasattr(body, "pretrained_cfg") and hasattr(body, "reset_classifier"):
        headless = copy_network(body)
        headless.reset_classifier(0)
        return body.state_dict().keys() - headless.state_dict().keys()
    layers = [(name, each) for name, each in body.named_modules() if isinstance(each, nn.Linear | nn.Conv2d)]
    return {key for name, layer in layers[-1:] for key in layer.state_dict(prefix=f"{name}.")}


def _misfits(weights: State, own: State) -> set[str]:
    """Return the names of the weights that the network does not have, or has in another shape."""
    return {*(weights.keys() - own.keys()), *_of_another_shape(weights, own)}


def _of_another_shape(weights: Mapping[str, torch.Tensor], own: Mapping[str, torch.Tensor]) -> list[str]:
    return [
        name
        for name, value in own.items()
        if name in weights and not is_lazy(value) and weights[name].shape != value.shape
    ]


def _differ_in_rows(own: torch.Tensor, given: torch.Tensor) -> bool:
    return own.ndim == given.ndim and own.shape[1:] == given.shape[1:]


def _converted_by_library(weights: State, body: Any) -> State:
    """Let timm or torchvision convert older names, and position embeddings for another image size."""
    library = sys.modules.get(type(body).__module__)
    with suppress(Exception):  # a converter may fail in any way on weights that it was not written for
        if convert := getattr(library, "checkpoint_filter_fn", None):
            return dict(convert(dict(weights), body))
        if convert := getattr(library, "interpolate_embeddings", None):
            return dict(convert(body.image_size, body.patch_size, dict(weights)))
    return weights
