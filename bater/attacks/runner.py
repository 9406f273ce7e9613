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
from bater.data.originals import image_columns, original_images
from bater.data.store import ImageInfo, ImageTable, without_images, write_images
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

# Photos of various sizes are grouped by size among this many.
_SHARD_PHOTOS = 128


def fitting_images(most: int, graph: int, shape: tuple[int, ...]) -> int:
    """Return a batch size from 1 to `most` that fits in memory, if autograd saves `graph` bytes an image."""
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
    """Runs an attack on the images of the table `clean`, batch by batch, and stores the results.

    The attack is given the original images. Its results are rounded as `settings` says, and then go through
    the model's exact preprocessing.
    """

    clean: ImageTable
    settings: AttackSettings
    seed: int
    device: torch.device

    def batches(
        self, attack: BatchAttack, model: Model, chosen: np.ndarray, seed_name: str, on_cluster: bool = False
    ) -> Iterator[pa.Table]:
        """Attack the rows that `chosen` marks, and yield them in order with new `pixels`, `linf` and `l2`.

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

        size = _SHARD_PHOTOS if info.sizes_vary else batch_size(info.shape)
        shards = enumerate(self.clean.batches(size, chosen))
        return in_order(attacked, shards, device.type == "cuda") if on_cluster else map(attacked, shards)

    def write(self, out: Path, batches: Iterator[pa.Table]) -> None:
        """Store what `batches` yields as a table of images."""
        dtype = stored_dtype(self.settings.round_to_8_bits)
        write_images(out, batches, replace(self.clean.info, dtype=dtype))


def _of_one_size(
    rows: pa.Table, info: ImageInfo, batch_size: Callable[[tuple[int, ...]], int]
) -> list[np.ndarray]:
    """Group the rows' indices into batches of one image size. `batch_size` maps a shape to the limit."""
    groups = defaultdict(list)
    for place, image in enumerate(original_images(rows, info)):
        groups[image.shape].append(place)
    return [
        batch
        for shape, places in groups.items()
        for batch in np.array_split(places, math.ceil(len(places) / batch_size(shape)))
    ]


def _attack_rows(
    attack: BatchAttack, rows: pa.Table, info: ImageInfo, rounded: bool, device: torch.device
) -> pa.Table:
    clean = to_unit_range(np.stack(list(original_images(rows, info))), device)
    images, columns = attack(clean, torch.tensor(rows["label"].to_numpy(), dtype=torch.int64, device=device))
    change, kept = (images - clean).flatten(1), without_images(rows)
    return pa.table(
        {
            **{name: kept[name] for name in kept.column_names},
            "linf": change.abs().amax(1).cpu().numpy(),
            "l2": change.norm(dim=1).cpu().numpy(),
            **columns,
            **image_columns(as_stored(images, rounded), info),
        }
    )
