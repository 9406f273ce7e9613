"""Reducing a layer's outputs to one vector of bounded length, and choosing the layers to reduce."""

import math
import re
from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from bater.signals.batch import Batch

MOST_LAYERS = 12
# Of a wider layer, evenly spaced channels are kept.
MOST_WIDTH = 2048
_ACTIVATION = re.compile(r"relu|gelu|silu|act|pool", re.IGNORECASE)


def pool_to(outputs: torch.Tensor, room: int) -> torch.Tensor:
    """Average a layer's outputs over the passes, and pool them to the finest grid that fits in `room` values.

    The channels are the first axis of a C x H x W output, and the last axis of any other.
    """
    values = outputs.mean(1)
    if values.ndim != 4:  # as a picture one position wide
        channels = values.shape[-1] if values.ndim > 1 else 1
        values = values.reshape(len(values), -1, 1, channels).movedim(-1, 1)
    values = values[:, :: math.ceil(values.shape[1] / MOST_WIDTH)]
    channels, height, width = values.shape[1:]
    cells = max(1, room // channels)
    columns = min(width, max(math.isqrt(cells), cells // height))
    window = math.ceil(height / (cells // columns)), math.ceil(width / columns)
    # Not adaptive pooling, whose gradient is not repeatable on a GPU.
    return nn.functional.avg_pool2d(values, window, ceil_mode=True).flatten(1)


def embedding(batch: Batch, layer: str) -> torch.Tensor:
    """Compute a layer's embedding, of at most 1,024 values an image or one for each channel."""
    return pool_to(batch.passes.outputs[layer], 1024)


def channel_means(batch: Batch, layer: str) -> torch.Tensor:
    """Compute each channel's mean over all passes and positions."""
    return pool_to(batch.passes.outputs[layer], 1)


def block_outputs(candidates: Mapping[str, int]) -> list[str]:
    """Choose the last layer of each size, thinned by `spread_layers`, from layers and their sizes."""
    last = {size: layer for layer, size in candidates.items()}
    return spread_layers({layer: size for layer, size in candidates.items() if last[size] == layer})


def spread_layers(candidates: Mapping[str, int]) -> list[str]:
    """Choose at most MOST_LAYERS layers, evenly spaced up to the last hidden layer, and then the logits.

    In a deep network it prefers the outputs of activations and poolings, as far as their names tell.
    """
    if len(candidates) <= MOST_LAYERS:
        return list(candidates)
    *early, last_hidden, logits = candidates
    activations = [layer for layer in early if _ACTIVATION.search(layer.rpartition(".")[2])]
    pool = [*(activations if len(activations) >= MOST_LAYERS // 2 else early), last_hidden]
    places = np.linspace(0, len(pool) - 1, min(len(pool), MOST_LAYERS - 1)).round().astype(int)
    return [*(pool[place] for place in places), logits]
