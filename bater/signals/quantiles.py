"""The quantiles of a layer's activations, which are what BATer stores of an image."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from bater.models.model import Run
from bater.signals.batch import Batch
from bater.signals.signal import Options, Summary, for_layers

# Below this, starting threads costs more than they save.
_THREADED_VALUES = 1 << 18
FEWEST_BINS = 1024
# A large layer gets more bins, as long as they cost little beside its values.
_VALUES_PER_BIN, _BINS_PER_BLOCK = 8, 8
# Up to this many values, a sort is as fast as a histogram.
MOST_SORTED = 1024


def quantile_summaries(
    layers: Iterable[str], options: Options, of_prediction: bool = False
) -> dict[str, Summary]:
    """Declare, for each layer, its values in all passes as one sorted sample, averaged in `options.blocks`.

    With `of_prediction`, the values are those of the networks that predict.
    """

    def quantiles(batch: Batch, layer: str) -> torch.Tensor:
        run, blocks = batch.prediction if of_prediction else batch.passes, options.blocks
        values = layer_values(run, layer, batch.projections)
        if not options.traceable:
            return block_means(sort_rows(values), blocks)
        # ONNX's only sort, TopK, is far slower than NumPy's.
        if blocks and values.shape[1] > max(blocks, MOST_SORTED):
            return binned_block_means(values, blocks)
        return block_means(values.sort(1).values, blocks)

    return for_layers(layers, "quantiles", quantiles)


def layer_values(run: Run, layer: str, projections: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """Return each image's activations in all passes, in no particular order, after the layer's PCA if any."""
    outputs = run.outputs[layer]
    if f"{layer}/axes" in projections:
        outputs = (by_pass(outputs) - projections[f"{layer}/centre"]) @ projections[f"{layer}/axes"]
    elif outputs.ndim == 5 and not outputs.is_contiguous():
        outputs = outputs.movedim(2, -1)  # the order is about to be lost, so take it as it lies in memory
    return outputs.flatten(1)


def by_pass(outputs: torch.Tensor) -> torch.Tensor:
    """Flatten a layer's outputs to N x passes x values."""
    return outputs.flatten(2) if outputs.ndim > 2 else outputs.unsqueeze(2)


def sort_rows(values: torch.Tensor) -> torch.Tensor:
    """Sort each row in rising order. Gradients pass through.

    On a CPU it uses NumPy's vectorised sort, which is over ten times as fast as PyTorch's.
    """
    if values.device.type != "cpu":
        return values.sort(1).values
    rows = values.detach().numpy()
    if values.requires_grad:
        return values.gather(1, torch.from_numpy(rows.argsort(1)))
    result = np.empty(rows.shape, rows.dtype)

    def sort(part: slice) -> None:
        result[part] = rows[part]
        result[part].sort(1)

    threads = min(torch.get_num_threads(), len(rows), rows.size // _THREADED_VALUES)
    if threads < 2:
        sort(slice(None))
    else:
        step = -(-len(rows) // threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(sort, [slice(start, start + step) for start in range(0, len(rows), step)]))
    return torch.from_numpy(result)


def block_means(ordered: torch.Tensor, blocks: int) -> torch.Tensor:
    """Average each row's quantile function over `blocks` equal spans. Shorter rows stay as they are.

    Distances between these never exceed the exact ones, and equal them where the two quantile
    functions do not cross inside a block.
    """
    count, length = ordered.shape
    if not blocks or length <= blocks:
        return ordered
    if length % blocks == 0:
        return ordered.view(count, blocks, length // blocks).mean(2)
    # A value on a boundary is shared between its two blocks.
    edges = torch.arange(1, blocks + 1, device=ordered.device) * length
    last = (edges - 1) // blocks
    beyond = (last + 1) - edges.double() / blocks
    integral = ordered.cumsum(1, dtype=torch.float64)[:, last] - beyond * ordered[:, last]
    return (integral.diff(dim=1, prepend=integral.new_zeros(count, 1)) * (blocks / length)).to(ordered.dtype)


def binned_block_means(values: torch.Tensor, blocks: int) -> torch.Tensor:
    """Compute `block_means` without sorting, from the count and the sum of the values in many equal bins.

    A bin that lies within one block adds its exact sum to it. One that holds a boundary between blocks is
    shared as if its values were equal. So no mean is off by more than the width of a bin.
    """
    rows, length = values.shape
    bins = max(FEWEST_BINS, _BINS_PER_BLOCK * blocks, length // _VALUES_PER_BIN)
    low, high = values.amin(1, keepdim=True), values.amax(1, keepdim=True)
    width = ((high - low) / (bins - 1)).clamp(min=torch.finfo(values.dtype).tiny)
    places = (values - low) * (1 / width)
    numbers = _indices(places, bins)
    # A scatter is slow, so one serves for both: each value adds a unit that exceeds any sum of fractions.
    unit = float(2 ** length.bit_length())
    added = (places - places.floor()).double() + unit
    both = torch.zeros(rows, bins, dtype=torch.float64).scatter_add(1, numbers, added)
    counts = (both / unit).floor()
    sums = both + counts * (torch.arange(bins, dtype=torch.float64) - unit)
    ranks, integrals = counts.cumsum(1), sums.cumsum(1)

    # The bin that holds the end of block k comes after all those that end before it.
    last_block = _indices(ranks * blocks / length, blocks + 1)
    ending = values.new_zeros(rows, blocks + 1).scatter_add(1, last_block, values.new_ones(rows, bins))
    holding = _indices(ending.cumsum(1)[:, :blocks], bins).long()
    ends = torch.arange(1, blocks + 1, dtype=torch.float64) * length / blocks
    rank, integral, total, count = (each.gather(1, holding) for each in (ranks, integrals, sums, counts))
    to_ends = integral - (rank - ends) * total / count
    means = to_ends.diff(dim=1, prepend=to_ends.new_zeros(rows, 1)) * blocks / length
    return low + width * means.to(values.dtype)


def _indices(places: torch.Tensor, size: int) -> torch.Tensor:
    """Round the places down. A NaN gets some index within `size`, and still spoils the sums."""
    return places.int().clamp(0, size - 1)
