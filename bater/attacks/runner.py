"""Running any attack over a table of clean images, in batches that fit in memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import torch

from bater.attacks.ball import as_stored, stored_dtype
from bater.core.cluster import in_order
from bater.data.originals import file_column, originals, served_pixels
from bater.data.store import FILE, ImageInfo, ImageTable, pixel_column, without_images, write_images
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.settings import AttackSettings

# What a batch may hold for its gradient. Feature matching holds twice this, which still fits a GPU of 12 GB.
# It is fixed, since results depend on the batches and must not depend on the machine.
BATCH_BYTES = 4 << 30
# Float32 copies of its images that an attack holds. The multi-targeted one, with ten targets, holds the most.
_COPIES = 40

Model = Callable[[torch.Tensor], object]
# From clean images in [0, 1] and their labels, to the attacked images and any further columns about them.
BatchAttack = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, Mapping[str, Any]]]

# A served model's photos are grouped by size among this many.
_SHARD_PHOTOS = 128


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


@dataclass(frozen=True)
class AttackRunner:
    """Attacks the images of `clean` on `device`, with the rounding of `settings`.

    For a served model, an attack is given the original photos. Its results are saved as files, and go
    through the exact preprocessing.
    """

    clean: ImageTable
    settings: AttackSettings
    seed: int
    device: torch.device

    def batches(
        self, attack: BatchAttack, model: Model, chosen: np.ndarray, seed_name: str, on_cluster: bool = False
    ) -> Iterator[pa.Table]:
        """Yield the rows that `chosen` marks, in order, with attacked `pixels`, `linf`, `l2` and more.

        A batch has images of one size, and at most `settings.batch_size`. It has fewer where their pixels
        and their graphs through `model` would not fit in memory. Each shard of rows is seeded by `seed_name`
        and its number, so a cluster gives the same result.
        """
        # Copied out, since a cluster cannot be sent the open table.
        info, rounded, seed, device = self.clean.info, self.settings.round_to_8_bits, self.seed, self.device
        batch_size = partial(fitting_images, self.settings.batch_size, graph_bytes(model, info.shape, device))

        def attacked(shard: tuple[int, pa.Table]) -> pa.Table:
            number, rows = shard
            batches = _of_one_size(rows, info, batch_size)
            with seeded(seed, f"{seed_name}/{number}", device, fast=True):
                parts = [_attack_rows(attack, rows.take(each), info, rounded, device) for each in batches]
            return pa.concat_tables(parts).take(np.concatenate(batches).argsort())

        size = batch_size(info.shape) if info.preprocessing is None else _SHARD_PHOTOS
        shards = enumerate(self.clean.batches(size, chosen))
        return in_order(attacked, shards, device.type == "cuda") if on_cluster else map(attacked, shards)

    def write(self, out: Path, batches: Iterator[pa.Table]) -> None:
        """Store what `batches` yields as a table of images."""
        write_images(
            out, batches, replace(self.clean.info, dtype=stored_dtype(self.settings.round_to_8_bits))
        )


def _of_one_size(
    rows: pa.Table, info: ImageInfo, batch_size: Callable[[tuple[int, ...]], int]
) -> list[np.ndarray]:
    """Return the places of the rows in each batch. `batch_size` gives its limit from the images' shape."""
    shapes = [info.shape] * len(rows) if info.preprocessing is None else map(np.shape, originals(rows))
    groups = defaultdict(list)
    for place, shape in enumerate(shapes):
        groups[shape].append(place)
    return [
        batch
        for shape, places in groups.items()
        for batch in np.array_split(places, math.ceil(len(places) / batch_size(shape)))
    ]


def _attack_rows(
    attack: BatchAttack, rows: pa.Table, info: ImageInfo, rounded: bool, device: torch.device
) -> pa.Table:
    pixels = info.pixels(rows) if info.preprocessing is None else np.stack(list(originals(rows)))
    clean = to_unit_range(pixels, device)
    images, columns = attack(clean, torch.tensor(rows["label"].to_numpy(), dtype=torch.int64, device=device))
    change, stored, files = (images - clean).flatten(1), as_stored(images, rounded), {}
    if info.preprocessing is not None:
        files, stored = {FILE: file_column(stored)}, served_pixels(stored, info.preprocessing)
    kept = without_images(rows)
    return pa.table(
        {
            **{name: kept[name] for name in kept.column_names},
            "linf": change.abs().amax(1).cpu().numpy(),
            "l2": change.norm(dim=1).cpu().numpy(),
            **columns,
            **files,
            "pixels": pixel_column(stored),
        }
    )
