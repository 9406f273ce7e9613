"""Sizing an attack's batches by the memory that they take."""

import math
from collections.abc import Callable
from weakref import WeakValueDictionary

import torch

# What a batch may hold for its gradient. Feature matching holds twice this, which still fits a GPU of 12 GB.
# It is fixed, since results depend on the batches and must not depend on the machine.
BATCH_BYTES = 4 << 30
# Float32 copies of its images that an attack holds. The multi-targeted one, with ten targets, holds the most.
_COPIES = 40

Model = Callable[[torch.Tensor], object]


def fitting_images(most: int, graph: int, shape: tuple[int, ...]) -> int:
    """Return how many images of this shape fit a batch, from 1 to `most`, if each has `graph` bytes saved."""
    return max(1, min(most, BATCH_BYTES // (graph + 4 * _COPIES * math.prod(shape))))


def graph_bytes(model: Model, shape: tuple[int, ...], device: torch.device) -> int:
    """Return the bytes that autograd saves for the gradient of one image. Frozen weights are not counted."""
    saved = WeakValueDictionary[torch.UntypedStorage, torch.Tensor]()  # a graph that was freed does not count

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept = tensor.detach()
        if tensor.requires_grad or not tensor.is_floating_point():
            saved[tensor.untyped_storage()] = kept
        return kept

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        _outputs = model(torch.full((1, *shape), 0.5, device=device).requires_grad_())  # keeps the graph
    return sum(storage.nbytes() for storage in saved)
