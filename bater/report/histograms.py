"""Histograms of a layer's values over many images, read a row group at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bater.core.tables import StoredTable, column_matrix
from bater.evaluation.metrics import CLEAN
from bater.report.results import Results

REFERENCES = "training references"  # no attack can have this name
_BINS = 40


@dataclass(frozen=True)
class Selection:
    """Some rows of a stored table. `keep` holds one boolean for each row of the file."""

    table: StoredTable
    keep: np.ndarray

    def values(self, column: str) -> Iterator[np.ndarray]:
        """Yield the selected rows of a list column as matrices, without rows that hold NaN or infinity."""
        start = 0
        for rows in self.table.groups([column]):
            values = column_matrix(rows[column])[self.keep[start : start + len(rows)]]
            start += len(rows)
            if (finite := values[np.isfinite(values).all(1)]).size:
                yield finite

    def mean(self, column: str) -> np.ndarray | None:
        """The mean of a list column over the selected rows, or None if there are none."""
        total, count = np.zeros(1), 0
        for values in self.values(column):
            total, count = total + values.sum(0, np.float64), count + len(values)
        return total / count if count else None


def shown_class(results: Results) -> int:
    """The class most often predicted for successful attacks, or for clean images if no attack succeeded."""
    predicted = results.scores.loc[results.scores["adversarial"], "predicted"]
    return int(np.bincount(predicted if len(predicted) else results.counted[CLEAN]["predicted"]).argmax())


def class_selections(results: Results, label: int) -> dict[str, Selection]:
    """The reference images of a class, then each set's counted images that were predicted as that class."""
    references = results.references
    selections = {REFERENCES: Selection(references, references.read(["label"])["label"].to_numpy() == label)}
    for name in [CLEAN, *results.sampled_attacks]:
        rows = results.counted[name]
        table, sources = results.activations[name], rows.loc[rows["predicted"] == label, "source"]
        selections[name] = Selection(table, np.isin(table.read(["source"])["source"].to_numpy(), sources))
    return selections


def value_histograms(
    selections: Mapping[str, Selection], column: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Bin edges shared by all selections, and each selection's counts in those bins.

    The stored quantiles are counted, since each stands for an equal share of the layer's values.
    """
    ends = [
        float(end)
        for selection in selections.values()
        for values in selection.values(column)
        for end in (values.min(), values.max())
    ]
    edges = np.histogram_bin_edges(ends, _BINS)
    counts = {name: np.zeros(_BINS, np.int64) for name in selections}
    for name, selection in selections.items():
        for values in selection.values(column):
            counts[name] += np.histogram(values, edges)[0]
    return edges, counts
