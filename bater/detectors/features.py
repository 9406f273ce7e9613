"""Feature tables: an image's own columns and its prediction, then one column for each feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import torch

from bater.core.cluster import in_order
from bater.core.progress import counted
from bater.core.tables import StoredTable, write_table
from bater.data.store import CALIBRATION
from bater.detectors.calibration import Calibration, kept_for_explanations
from bater.detectors.method import Method
from bater.detectors.regression import Regression
from bater.features.sampler import Sample
from bater.features.store import SampleTable
from bater.features.summaries import Raw

_CLEAN = "clean"


def feature_table(
    method: Method, samples: SampleTable, device: torch.device, out: Path, layer_sizes: Mapping[str, int]
) -> None:
    """Write to `out` the method's features of each sampled image. The method reads the layers given."""
    columns = [column for column in samples.summaries if not column.endswith(f"/{Raw.kind}")]

    def measured(shard: tuple[pa.Table, Sample]) -> pa.Table:
        rows, sample = shard
        for name, values in method.features(sample).items():
            rows = rows.append_column(name, pa.array(values.cpu().numpy()))
        return rows

    metadata = samples.metadata | {"layer_sizes": layer_sizes}
    pieces = in_order(measured, samples.samples(columns, device), device.type == "cuda")
    write_table(out, counted(pieces, f"features {out.stem}", len(samples)), metadata)


def mark_adversarial(attacked: pd.DataFrame, clean: pd.DataFrame) -> pd.DataFrame:
    """Add `source_correct`, and `adversarial`: the source was classified correctly, and this copy is not."""
    correct = clean.loc[clean["predicted"] == clean["label"], "source"]
    source_correct = attacked["source"].isin(correct)
    # An unchanged image can only differ in its prediction by float rounding at a tie.
    fooled = (attacked["predicted"] != attacked["label"]) & (attacked["linf"] > 0)
    return attacked.assign(source_correct=source_correct, adversarial=source_correct & fooled)


@dataclass(frozen=True)
class FeatureTables:
    """The features of the clean images, and of their copies under each attack."""

    clean: pd.DataFrame
    attacked: dict[str, pd.DataFrame]
    layer_sizes: dict[str, int]

    @classmethod
    def read(cls, clean: Path, attacked: Mapping[str, Path]) -> Self:
        """Read the clean feature table and that of each attack, and mark the attacks that succeeded."""
        stored = StoredTable(clean)
        rows = stored.read().to_pandas()
        copies = {name: StoredTable(path).read().to_pandas() for name, path in attacked.items()}
        marked = {name: mark_adversarial(table, rows) for name, table in copies.items()}
        return cls(rows, marked, stored.metadata["layer_sizes"])

    def rows_beyond(self, stored: "FeatureTables") -> pd.DataFrame:
        """The rows that were added to `stored`, with "clean" or their attack's name in the column `set`."""
        added = {name: rows for name, rows in self.attacked.items() if name not in stored.attacked}
        parts = {_CLEAN: self.clean[len(stored.clean) :], **added}
        return pd.concat([rows.assign(set=name) for name, rows in parts.items()], ignore_index=True)

    def with_rows(self, added: pd.DataFrame) -> "FeatureTables":
        """The tables with the rows that `rows_beyond` gave."""
        parts = {str(name): rows for name, rows in added.groupby("set", sort=False)}
        clean = pd.concat([self.clean, parts.pop(_CLEAN, None)], ignore_index=True)
        attacked = {name: rows.assign(adversarial=True) for name, rows in parts.items()}
        return FeatureTables(clean, self.attacked | attacked, self.layer_sizes)

    @property
    def features(self) -> list[str]:
        """The names of the columns that hold features."""
        return [column for column in self.clean.columns if "/" in column]

    def split(self, split: str) -> "FeatureTables":
        """The same tables with only the rows of one split: calibration, fit or evaluation."""
        attacked = {name: rows[rows["side"] == split] for name, rows in self.attacked.items()}
        return FeatureTables(self.clean[self.clean["side"] == split], attacked, self.layer_sizes)

    def only(self, attack: str) -> "FeatureTables":
        """The clean table with that of just one attack."""
        return FeatureTables(self.clean, {attack: self.attacked[attack]}, self.layer_sizes)

    def calibrate(self, regression: Regression, fpr: float) -> Calibration:
        """Calibrate the regression's score on the clean images of the calibration split."""
        rows = self.split(CALIBRATION).clean
        kept = rows[regression.features].iloc[kept_for_explanations(len(rows))]
        return Calibration(regression.score_rows(rows), fpr, kept.to_numpy("float32"))
