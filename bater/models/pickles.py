"""Reading the weights in a file that `torch.save` wrote, by PyTorch's loader that runs no code."""

import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from bater.core.errors import InputError, listing

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".tar")
# What training scripts save beside the weights. None is imported: an empty object stands in for each.
_DICTIONARIES = re.compile(r"collections\.defaultdict|[\w.]*lightning[\w.]*\.AttributeDict")
_RECORDS = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|typing\.Any|builtins\.(dict|list|int|float|str|bool)"
    r"|(pathlib|datetime|omegaconf|numpy\.dtypes|torch\.nn\.modules\.loss)\.[\w.]+"
    r"|torch\.torch_version\.TorchVersion|numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))"
)
_NOT_WEIGHTS = re.compile(r"optim|scheduler|scaler|rng|criterion|loss|metric", re.IGNORECASE)
_SAVE_THE_WEIGHTS = "If you trust it, load it, and save just the weights: torch.save(net.state_dict(), FILE)."


class _Dictionary:
    def __new__(cls, *_: Any) -> Any:
        return OrderedDict()


class _Record:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def read_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    """Return the state dict in a file that holds one, alone or in a checkpoint, such as Lightning's."""
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        if code := [
            name for name in named if not (_DICTIONARIES.fullmatch(name) or _RECORDS.fullmatch(name))
        ]:
            raise InputError(
                f"{path} would run code when it is opened: {listing(sorted(code), 3)}. Nothing was run. "
                f"{_SAVE_THE_WEIGHTS}"
            )
        stand_ins = [(_Dictionary if _DICTIONARIES.fullmatch(name) else _Record, name) for name in named]
        with torch.serialization.safe_globals(list(stand_ins)):
            content = torch.load(path, "cpu", weights_only=True)
    except InputError:
        raise
    except Exception:  # PyTorch's own message advises to run the code
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain data, as TorchScript does. Nothing was "
            f"run. {_SAVE_THE_WEIGHTS}"
        ) from None
    if isinstance(content, Mapping) and "pytorch-lightning_version" in content:
        content = content.get("state_dict")
    found = dict(_state_dicts(content))
    # Far smaller ones hold a metric or the normalisation.
    sizes = {key: sum(map(torch.numel, each.values())) for key, each in found.items()}
    if len(found := {key: found[key] for key in found if 20 * sizes[key] > max(sizes.values())}) != 1:
        held = f"several sets of weights, under {listing(found)}" if found else "no state dict"
        raise InputError(f"{path} holds {held}. Save the one that you serve in a file of its own.")
    return {name: value.detach() for name, value in found.popitem()[1].items()}


def _state_dicts(content: Any, key: str = "") -> Iterator[tuple[str, Mapping[str, torch.Tensor]]]:
    """Yield each dictionary of named tensors, with the keys that it lies under, at most two deep."""
    if not isinstance(content, Mapping):
        return
    if content and all(isinstance(name, str) and torch.is_tensor(each) for name, each in content.items()):
        yield key.rstrip("."), content
    elif key.count(".") < 2:
        for name, value in content.items():
            if not _NOT_WEIGHTS.search(str(name)):
                yield from _state_dicts(value, f"{key}{name}.")
