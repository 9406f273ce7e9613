"""A GPU for machines without one. It computes on the CPU, and refuses what CUDA refuses about placement.

A tensor is on it when its storage is marked, so views follow by themselves.
"""

import contextlib
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
_PLACES = {
    Tensor.device.__get__: (CPU, GPU),
    Tensor.is_cuda.__get__: (False, True),
    Tensor.is_cpu.__get__: (True, False),
}
_MAY_MIX = {torch._has_compatible_shallow_copy_type, Tensor.data.__set__, Tensor.copy_}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def _moved(tensor, to_gpu):
    if on_gpu(tensor) == to_gpu:
        return tensor
    return _marked(tensor.clone()) if to_gpu else tensor.clone()


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.largest_fetch = 0  # in values, of one tensor that was copied back to the CPU

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in _PLACES:
            return _PLACES[func][on_gpu(args[0])]
        if func is Tensor.cpu:
            return self._to(args[0], CPU)
        if func is Tensor.to:
            return self._to(*args, **kwargs)
        if func in _MAY_MIX or func is torch._C._nn._parse_to:
            return func(*args, **kwargs)
        if func is Tensor.__setitem__ and not _tensors(args[1]):  # a plain copy
            return func(*args)
        tensors = _tensors((args, kwargs))
        to_gpu = any(map(on_gpu, tensors))
        if func in (Tensor.numpy, Tensor.__array__) and to_gpu:
            raise TypeError("A tensor on the GPU cannot become an array.")
        if kwargs.get("device") is not None:
            to_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
            result = func(*args, **kwargs)
            return _moved(result, to_gpu) if isinstance(result, Tensor) else result
        if to_gpu:
            # CUDA takes single numbers from the CPU, and indices too.
            indexed = tensors[:1] if func in _INDEXING else []
            values = _tensors(args[2:]) if indexed else tensors
            needed = indexed + [each for each in values if each.ndim]
            if not all(map(on_gpu, needed)):
                raise RuntimeError(f"{func.__name__} was given tensors on two devices.")
        result = func(*args, **kwargs)
        return _marked(result) if to_gpu else result

    def _to(self, tensor, *args, **kwargs):
        if args and isinstance(args[0], Tensor):
            return _moved(tensor.to(args[0].dtype), on_gpu(args[0]))
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
        if on_gpu(tensor) and not to_gpu:
            self.largest_fetch = max(self.largest_fetch, tensor.numel())
        result = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return _moved(result, to_gpu)


@contextlib.contextmanager
def pretend_gpu():
    cuda = {
        "device_count": lambda: 1,
        "is_bf16_supported": lambda **_: False,
        "get_rng_state": lambda _: torch.get_rng_state(),
        "set_rng_state": lambda *_: None,
        "_lazy_init": lambda: None,
    }
    with mock.patch.multiple(torch.cuda, **cuda), PretendGpu() as gpu:
        yield gpu
