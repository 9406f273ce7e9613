"""Packing work for a cluster's workers, which lack the user's own modules and see only one GPU."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

# Ray hides all other GPUs from a worker, so its own is always the first.
_WORKERS_GPU = torch.device("cuda:0")
_USERS_FOLDERS: set[Path] = set()


def send_modules_in(*folders: Path) -> None:
    """Have the code of the modules that are imported from these folders sent along with any work."""
    _USERS_FOLDERS.update(folder.resolve() for folder in folders)


def users_modules() -> Iterator[ModuleType]:
    """The imported modules and packages that lie directly in those folders. bater is sent as files."""
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec is None or "." in name or name in ("bater", "__main__"):
            continue
        places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        if any(Path(place).parent.resolve() in _USERS_FOLDERS for place in places):
            yield module


class OnWorkersGpu:
    """A wrapper that arrives at a worker as `value`, with every GPU in it replaced by the worker's own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        from ray import cloudpickle

        class Moving(cloudpickle.CloudPickler):
            def reducer_override(self, each: Any) -> Any:
                if isinstance(each, torch.device) and each.type == "cuda":
                    return torch.device, (str(_WORKERS_GPU),)
                # A Parameter is sent as a plain tensor and a call that wraps it.
                if type(each) is torch.Tensor and each.is_cuda:
                    return _to_workers_gpu, (each.detach().cpu(), each.requires_grad)
                return super().reducer_override(each)

        Moving(packed := io.BytesIO()).dump(self.value)
        return cloudpickle.loads, (packed.getvalue(),)


def _to_workers_gpu(tensor: torch.Tensor, requires_grad: bool) -> torch.Tensor:
    return tensor.to(_WORKERS_GPU).requires_grad_(requires_grad)
