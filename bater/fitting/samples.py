"""Samples in Parquet: an image's own columns, its prediction, and one column of lists for each summary."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from bater.core.cluster import in_order
from bater.core.progress import counted
from bater.core.tables import StoredTable, column_matrix, matrix_column, rebatch, write_table
from bater.data.store import ImageTable, pixel_column, without_images
from bater.models.tensors import to_unit_range
from bater.signals.sampling import Sampler
from bater.signals.signal import References, Sample

_ROWS_AT_ONCE = 512
_BYTES_AT_ONCE = 64 << 20


def sample_table(sampler: Sampler, images: ImageTable, out: Path, keep: np.ndarray | None = None) -> None:
    """Write to `out` the prediction and summaries of every image, or of those that the mask `keep` marks."""
    info, device = images.info, sampler.model.device

    def sample_rows(rows: pa.Table) -> pa.Table:
        with torch.no_grad():
            sample = sampler(to_unit_range(info.pixels(rows), device))
        return _with_sample(without_images(rows), sample)

    pieces = in_order(sample_rows, images.batches(sampler.batch_size, keep), device.type == "cuda")
    total = len(images) if keep is None else int(keep.sum())
    if not total:  # there may be no training images, and the table still needs its columns
        blank = {name: pa.nulls(1, images.file.schema_arrow.field(name).type) for name in images.columns}
        blank["pixels"] = pixel_column(np.zeros((1, *info.shape), info.dtype))
        pieces = iter([sample_rows(pa.table(blank))[:0]])
    metadata = {
        "classes": info.classes,
        "model_labelled": info.model_labelled,
        "passes": len(sampler.model.passes),
    }
    write_table(out, counted(pieces, f"sample {out.stem}", total), metadata)


def _with_sample(rows: pa.Table, sample: Sample) -> pa.Table:
    rows = rows.append_column("predicted", pa.array(sample.predicted.cpu().numpy()))
    rows = rows.append_column("confidence", pa.array(sample.log_probabilities.amax(1).exp().cpu().numpy()))
    for column, values in {"log_probabilities": sample.log_probabilities, **sample.summaries}.items():
        rows = rows.append_column(column, matrix_column(values.cpu().numpy()))
    return rows


class SampleTable(StoredTable):
    """A stored table of images' predictions and summaries, read in batches or as References."""

    def samples(self, columns: Sequence[str], device: torch.device) -> Iterator[tuple[pa.Table, Sample]]:
        """Yield each batch as a table of its scalar columns, and a Sample with the named summaries."""
        schema = self.file.schema_arrow
        plain = [field.name for field in schema if not pa.types.is_fixed_size_list(field.type)]
        row_bytes = 4 * sum(schema.field(column).type.list_size for column in ["log_probabilities", *columns])
        size = max(1, min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // row_bytes))
        for rows in rebatch(self.groups([*plain, "log_probabilities", *columns]), size):
            summaries = {column: _tensor(rows[column], device) for column in columns}
            yield rows.select(plain), Sample(_tensor(rows["log_probabilities"], device), summaries)

    def references(self, columns: Sequence[str], device: torch.device) -> References:
        """Load the labels and the named summaries of all rows as References."""
        labels = torch.tensor(self.read(["label"])["label"].to_numpy(), device=device)
        return References(labels, {name: _tensor(self.read([name])[name], device) for name in columns})


def _tensor(column: pa.ChunkedArray, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(column_matrix(column)).to(device)
