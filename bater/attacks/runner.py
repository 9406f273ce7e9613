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
from bater.data.originals import file_column, of_one_size, served_pixels
from bater.data.store import FILE, ImageInfo, ImageTable, pixel_column, without_images, write_images
from bater.settings import AttackSettings

# From clean images in [0, 1] and their labels, to the attacked images and any further columns about them.
BatchAttack = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, Mapping[str, Any]]]


@dataclass(frozen=True)
class AttackRunner:
    """Attacks the images of `clean` on `device`, with the batch size and the rounding of `settings`.

    For a served model, an attack is given the original photos. Its results are saved as files, and go
    through the exact preprocessing.
    """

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
            parts = [(rows, info.pixels(rows))] if info.preprocessing is None else of_one_size(rows)
            with seeded(seed, f"{seed_name}/{number}", device):
                return pa.concat_tables(_attack_rows(attack, *part, info, rounded, device) for part in parts)

        shards = enumerate(self.clean.batches(self.settings.batch_size, chosen))
        return in_order(attacked, shards, device.type == "cuda") if on_cluster else map(attacked, shards)

    def write(self, out: Path, batches: Iterator[pa.Table]) -> None:
        """Store what `batches` yields as a table of images."""
        write_images(
            out, batches, replace(self.clean.info, dtype=stored_dtype(self.settings.round_to_8_bits))
        )


def _attack_rows(
    attack: BatchAttack,
    rows: pa.Table,
    pixels: np.ndarray,
    info: ImageInfo,
    rounded: bool,
    device: torch.device,
) -> pa.Table:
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
