"""Reading logits out of whatever a network returns."""

from collections.abc import Mapping
from typing import Any

import torch

from bater.core.errors import InputError


def read_logits(output: Any, images: int, classes: int) -> torch.Tensor:
    """The network's logits as images x outputs, from a tensor, a `.logits`, a dictionary or a tuple.

    Of several unnamed matrices the first is taken. If their sizes differ, it must have `classes` columns.
    """
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        output = output.get("logits", list(output.values()))
    parts = output if isinstance(output, tuple | list) else [output]
    found = [matrix for part in parts if (matrix := _as_matrix(part, images)) is not None]
    if len({matrix.shape for matrix in found}) > 1:
        found = [matrix for matrix in found if matrix.shape[1] == classes]
    if not found:
        raise InputError(
            f"model.name: for {images} images the network returns {_describe(output)}. It must return one "
            "tensor of logits, images x classes, alone or under the name `logits`."
        )
    return found[0].float() if found[0].element_size() < 4 else found[0]


def for_each_class(logits: torch.Tensor) -> torch.Tensor:
    """The logits, with a single one z widened to (0, z), whose softmax gives class 1 the sigmoid of z."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def _as_matrix(output: Any, images: int) -> torch.Tensor | None:
    if not (isinstance(output, torch.Tensor) and output.is_floating_point()):
        return None
    if output.ndim == 2 and output.shape[0] == images:
        return output
    # A last convolution leaves axes of one value, and `squeeze()` drops a lone image's or logit's axis.
    has_rows = output.shape[:1] == (images,) or (images == 1 and output.ndim < 2)
    return output.reshape(images, -1) if has_rows and sum(n > 1 for n in output.shape[1:]) < 2 else None


def _describe(output: Any) -> str:
    if isinstance(output, torch.Tensor):
        return f"a {str(output.dtype).removeprefix('torch.')} tensor of shape {list(output.shape)}"
    if isinstance(output, tuple | list):
        return " and ".join(map(_describe, output)) or "nothing"
    return f"a {type(output).__name__}"
