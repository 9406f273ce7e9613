"""Feature tables in memory: each image's own columns and its prediction, then a column for each feature."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from bater.core.tables import StoredTable
from bater.data.store import CALIBRATION
from bater.runtime.alarms import Column, Regression
from bater.runtime.calibration import Calibration, kept_for_explanations
from bater.runtime.task import SINGLE_LABEL
from bater.signals import signal_class

_CLEAN = "clean"


def mark_adversarial(attacked: pd.DataFrame, clean: pd.DataFrame) -> pd.DataFrame:
    """Add `source_correct`, and `adversarial`: the source was classified correctly, and this copy is not."""
    correct = clean["source"][~SINGLE_LABEL.fooled(clean["predicted"], clean["label"])]
    source_correct = attacked["source"].isin(correct)
    # An unchanged image can only differ in its prediction by float rounding at a tie.
    fooled = SINGLE_LABEL.fooled(attacked["predicted"], attacked["label"]) & (attacked["linf"] > 0)
    return attacked.assign(source_correct=source_correct, adversarial=source_correct & fooled)


@dataclass(frozen=True)
class FeatureTables:
    """The features of the clean images, and of their copies under each attack.

    `columns` describes the features, `signals` holds each signal's layers, and `layer_sizes` their sizes.
    """

    clean: pd.DataFrame
    attacked: dict[str, pd.DataFrame]
    columns: list[Column]
    signals: dict[str, list[str]]
    layer_sizes: dict[str, int]

    @classmethod
    def read(cls, clean: Path, attacked: Mapping[str, Path]) -> Self:
        """Read the clean feature table and that of each attack, and mark the attacks that succeeded."""
        stored = StoredTable(clean)
        rows, described = stored.read().to_pandas(), stored.metadata
        copies = {name: StoredTable(path).read().to_pandas() for name, path in attacked.items()}
        marked = {name: mark_adversarial(table, rows) for name, table in copies.items()}
        columns = [Column(*each) for each in described["columns"]]
        return cls(rows, marked, columns, described["signals"], described["layer_sizes"])

    def rows_beyond(self, stored: Self) -> pd.DataFrame:
        """Return the rows that were added to `stored`, with "clean" or their attack's name under `set`."""
        added = {name: rows for name, rows in self.attacked.items() if name not in stored.attacked}
        parts = {_CLEAN: self.clean[len(stored.clean) :], **added}
        return pd.concat([rows.assign(set=name) for name, rows in parts.items()], ignore_index=True)

    def with_rows(self, added: pd.DataFrame) -> Self:
        """Return the tables with the rows that `rows_beyond` gave."""
        parts = {str(name): rows for name, rows in added.groupby("set", sort=False)}
        clean = pd.concat([self.clean, parts.pop(_CLEAN, None)], ignore_index=True)
        attacked = {name: rows.assign(adversarial=True) for name, rows in parts.items()}
        return replace(self, clean=clean, attacked=self.attacked | attacked)

    def split(self, split: str) -> Self:
        """Return the tables with only the rows of one split: calibration, fit or evaluation."""
        attacked = {name: rows[rows["side"] == split] for name, rows in self.attacked.items()}
        return replace(self, clean=self.clean[self.clean["side"] == split], attacked=attacked)

    def only(self, attack: str) -> Self:
        """Return the clean table with that of just one attack."""
        return replace(self, attacked={attack: self.attacked[attack]})

    def layers_read_by(self, regression: Regression) -> dict[str, list[str]]:
        """Return the signals whose features the regression reads, each with the layers that it then needs."""
        features = set(regression.features)
        read = [column for column in self.columns if column.name in features]
        return {
            name: layers
            if signal_class(name).layer_choice == "all"
            else list(dict.fromkeys(each.layer for each in read if each.signal == name and each.layer))
            for name, layers in self.signals.items()
            if any(column.signal == name for column in read)
        }

    def calibrate(self, regression: Regression, fpr: float) -> Calibration:
        """Calibrate the regression's score on the clean images of the calibration split."""
        rows = self.split(CALIBRATION).clean
        kept = rows[regression.features].iloc[kept_for_explanations(len(rows))]
        return Calibration(regression.score_rows(rows), fpr, kept.to_numpy("float32"))
