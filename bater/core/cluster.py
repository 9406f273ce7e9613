"""An ordered map that runs on a Ray cluster if there is one, and the packing of work for its workers.

The cluster is named in the environment and not in params.yaml: it changes no result, so DVC must not see it.
"""

import io
import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from urllib.parse import urlsplit

from bater.core.errors import InputError

VARIABLE = "BATER_CLUSTER"
_USERS_FOLDERS: set[Path] = set()
# Ray hides all other GPUs from a worker, so its own is always the first.
_WORKERS_GPU = "cuda:0"
_RETRIES = 3
_CONNECT_SECONDS = 10
# Enough shards to keep each core busy, and few enough that memory does not grow with the data.
_AHEAD_FOR_EACH_CORE = 2

Shard = TypeVar("Shard")
Result = TypeVar("Result")


def send_modules_in(*folders: Path) -> None:
    """Register folders of the user's code, whose imported modules are then sent to the cluster's workers."""
    _USERS_FOLDERS.update(folder.resolve() for folder in folders)


def _users_modules() -> Iterator[ModuleType]:
    """Yield the imported top-level modules from the registered folders, but bater, which is sent as files."""
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec is None or "." in name or name in ("bater", "__main__"):
            continue
        places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        if any(Path(place).parent.resolve() in _USERS_FOLDERS for place in places):
            yield module


class OnWorkersGpu:
    """A wrapper that unpickles as `value`, with its GPU tensors and devices moved to the worker's own GPU."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import torch
        from ray import cloudpickle

        class Moving(cloudpickle.CloudPickler):
            def reducer_override(self, each: Any) -> Any:
                if isinstance(each, torch.device) and each.type == "cuda":
                    return torch.device, (_WORKERS_GPU,)
                # A Parameter is sent as a plain tensor and a call that wraps it.
                if type(each) is torch.Tensor and each.is_cuda:
                    return _to_workers_gpu, (each.detach().cpu(), each.requires_grad)
                return super().reducer_override(each)

        Moving(packed := io.BytesIO()).dump(self.value)
        return cloudpickle.loads, (packed.getvalue(),)


def _to_workers_gpu(tensor: Any, requires_grad: bool) -> Any:
    return tensor.to(_WORKERS_GPU).requires_grad_(requires_grad)


def in_order(work: Callable[[Shard], Result], shards: Iterable[Shard], on_gpu: bool) -> Iterator[Result]:
    """Yield `work(shard)` for each shard in order, on the cluster that BATER_CLUSTER names, or else here.

    `work` must depend on nothing but its shard, since a shard whose worker dies is done again.
    """
    address = os.environ.get(VARIABLE, "").strip()
    return _on_ray(_connect(address), work, shards, on_gpu) if address else map(work, shards)


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError(f"{VARIABLE} is set, and needs Ray. Run `pip install 'bater[cluster]'`.") from None
    if not ray.is_initialized():
        options: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
        try:
            if ":" in address:
                # Ray itself waits minutes for a head that is down.
                head = urlsplit(address if "//" in address else f"//{address}")
                socket.create_connection((head.hostname, head.port or 0), _CONNECT_SECONDS).close()
            ray.init(
                address,
                logging_level=logging.ERROR,
                log_to_driver=False,  # standard output may be a scan's results
                # The workers run this very code, which is the one that DVC hashed.
                runtime_env={"py_modules": [str(Path(__file__).parents[1])], "excludes": ["__pycache__"]},
                **options,
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{VARIABLE} is {address}, and Ray cannot use it: {error}") from None
    return ray


def _on_ray(
    ray: Any, work: Callable[[Shard], Result], shards: Iterable[Shard], on_gpu: bool
) -> Iterator[Result]:
    resources = ray.cluster_resources()
    if on_gpu and not resources.get("GPU"):
        raise InputError(f"The device is a GPU, and the cluster in {VARIABLE} has none. Set device to cpu.")
    task = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_retries=_RETRIES, max_calls=0)(_run_shard)
    for module in _users_modules():
        ray.cloudpickle.register_pickle_by_value(module)
    packed = OnWorkersGpu if on_gpu else lambda value: value
    stored, pending = ray.put(packed(work)), deque[Any]()
    ahead = _AHEAD_FOR_EACH_CORE * max(1, int(resources.get("CPU", 1)))
    try:
        for shard in shards:
            # The work is in a list, or Ray would unpack it for each shard.
            pending.append(task.remote([stored], packed(shard)))
            if len(pending) > ahead:
                yield ray.get(pending.popleft())
        while pending:
            yield ray.get(pending.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise InputError(f"The cluster in {VARIABLE} could not finish a shard: {error}") from None


def _run_shard(stored: list[Any], shard: Any) -> Any:
    return _fetch_work(stored[0])(shard)


@lru_cache(maxsize=1)
def _fetch_work(stored: Any) -> Any:
    import ray

    return ray.get(stored)
