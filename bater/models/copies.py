"""Copying a network, as each weight draw does."""

import copy
from typing import Any, TypeVar

import torch
from torch import nn

from bater.core.errors import InputError

Network = TypeVar("Network", bound=nn.Module)


def copy_network(network: Network) -> Network:
    """Return a deep copy, even if a layer holds a computed tensor, as under `weight_norm` or pruning."""
    # `deepcopy` refuses a tensor that has a gradient's history, unless it finds a copy in its memo.
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for layer in network.modules()
        for value in vars(layer).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    return copy.deepcopy(network, memo)


def copy_custom(network: nn.Module) -> nn.Module:
    """Copy the user's network without any `torch.compile`, or raise an InputError if that cannot be done."""
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in network.modules()):
        raise InputError(
            "The network is, or holds, a TorchScript module, whose layers cannot be read. "
            "Supply it as it was before torch.jit.trace or torch.jit.script."
        )
    try:
        return copy_network(getattr(network, "_orig_mod", network))
    except Exception as error:
        raise InputError(
            f"The network cannot be copied, and each weight draw needs a copy: {error}. "
            "Remove the attribute that copy.deepcopy fails on, such as an open file or a lock."
        ) from None
