"""Running any attack over a table of clean images, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from bater.attacks.rounding import as_stored, stored_dtype
from bater.core.cluster import in_order
from bater.core.devices import seeded
from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable, pixel_column, write_images
from bater.settings import AttackSettings

# From clean images in [0, 1] and their labels, to the attacked images and any further columns about them.
BatchAttack = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, Mapping[str, Any]]]


@dataclass(frozen=True)
class AttackRunner:
    """Attacks the images of `clean` on `device`, with the batch size and the rounding of `settings`."""

    clean: ImageTable
    settings: AttackSettings
    seed: int
    device: torch.device

    def batches(
        self, attack: BatchAttack, chosen: np.ndarray, seed_name: str, on_cluster: bool = False
    ) -> Iterator[pa.Table]:
        """The rows that `chosen` marks, with attacked `pixels`, `linf`, `l2` and the attack's own columns.

        Each batch is seeded by `seed_name` and its number, so a cluster gives the same result.
        """
        # Copied out, since a cluster cannot be sent the open table.
        info, rounded, seed, device = self.clean.info, self.settings.round_to_8_bits, self.seed, self.device

        def attacked(shard: tuple[int, pa.Table]) -> pa.Table:
            number, rows = shard
            clean = to_unit_range(info.pixels(rows), device)
            labels = torch.tensor(rows["label"].to_numpy(), dtype=torch.int64, device=device)
            with seeded(seed, f"{seed_name}/{number}", device):
                images, columns = attack(clean, labels)
            change = (images - clean).flatten(1)
            return pa.table(
                {
                    **{name: rows[name] for name in rows.column_names if name != "pixels"},
                    "linf": change.abs().amax(1).cpu().numpy(),
                    "l2": change.norm(dim=1).cpu().numpy(),
                    **columns,
                    "pixels": pixel_column(as_stored(images, rounded)),
                }
            )

        shards = enumerate(self.clean.batches(self.settings.batch_size, chosen))
        return in_order(attacked, shards, device.type == "cuda") if on_cluster else map(attacked, shards)

    def write(self, out: Path, batches: Iterator[pa.Table]) -> None:
        """Store what `batches` yields as a table of images."""
        write_images(
            out, batches, replace(self.clean.info, dtype=stored_dtype(self.settings.round_to_8_bits))
        )
