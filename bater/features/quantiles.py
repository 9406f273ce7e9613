"""Sorting a layer's values, and compressing the sorted values into block means."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

# Below this, starting threads costs more than they save.
_THREADED_VALUES = 1 << 18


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
    """The mean of each row's quantile function over `blocks` equal spans. Shorter rows stay as they are.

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
