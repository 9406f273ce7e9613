"""What a finished run left behind, as the figures and the page need it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from bater.core.tables import StoredTable
from bater.data.store import ImageTable
from bater.evaluation.evasion import read_attempts
from bater.evaluation.metrics import CLEAN
from bater.report.style import class_label, shortened_classes
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.runtime.verdicts import Explanation

# With fewer images than this in most classes, a class's AUC is chance.
LEAST_IN_A_CLASS = 5


@dataclass(frozen=True)
class Results:
    """The outputs of a finished run.

    The large tables stay on disk, in mappings that are keyed by "clean" or an attack's name.
    """

    description: Description
    calibration: Calibration
    metrics: Mapping[str, Any]
    scores: pd.DataFrame
    single_attack: pd.DataFrame
    layers: pd.DataFrame
    training: pd.DataFrame
    references: StoredTable
    images: Mapping[str, ImageTable]
    activations: Mapping[str, StoredTable]
    distances: Mapping[str, StoredTable]
    attempts: pd.DataFrame = field(default_factory=lambda: read_attempts({}))
    adaptive_images: Mapping[str, ImageTable] = field(default_factory=dict)
    # Only those that were run: the keys of `experiments` in params.yaml, and defences.
    experiments: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    # attack, label, auc, auc_low, auc_high, n_adversarial
    by_class: pd.DataFrame = field(default_factory=pd.DataFrame)
    # As `deviation_table` and `predictive_spread` return them.
    deviations: pd.DataFrame = field(default_factory=pd.DataFrame)
    spread: Mapping[str, float] = field(default_factory=dict)
    # Of a flagged image of a few sets, by the set's name.
    explanations: Mapping[str, Explanation] = field(default_factory=dict)

    @property
    def attacks(self) -> list[str]:
        """The names of the off-the-shelf attacks, which do not know the detector."""
        return list(self.metrics["detect"])

    @property
    def sampled_attacks(self) -> list[str]:
        """Those of `attacks` whose activations are stored. The sparse ones are only scanned."""
        return [name for name in self.attacks if name in self.activations]

    @property
    def adaptive_attacks(self) -> list[str]:
        return list(dict.fromkeys(self.attempts["attack"]))

    def ran(self, experiment: str) -> bool:
        return len(self.experiments.get(experiment, ())) > 0

    @property
    def classes(self) -> list[str]:
        return self.description.network.classes

    @cached_property
    def class_labels(self) -> list[str]:
        """Each class's name as the figures show it."""
        if self.served:
            return shortened_classes(self.classes)
        return [class_label(self.classes, label) for label in range(len(self.classes))]

    @property
    def served(self) -> bool:
        """Whether the network is one that the user serves, with its own preprocessing."""
        return self.description.network.preprocessing is not None

    @property
    def model_labelled(self) -> bool:
        """Whether the model's answers on the clean images stand in for labels."""
        return self.images[CLEAN].info.model_labelled

    @property
    def sparse_classes(self) -> bool:
        """Whether a served model's classes have too few images each to be judged one by one."""
        return self.served and self.counted[CLEAN]["label"].value_counts().median() < LEAST_IN_A_CLASS

    @cached_property
    def counted(self) -> dict[str, pd.DataFrame]:
        """The rows of `scores` behind the metrics: all clean images, and each attack's successes, if any."""
        rows = self.scores[(self.scores["set"] == CLEAN) | self.scores["adversarial"]]
        return {name: rows[rows["set"] == name] for name in [CLEAN, *self.attacks]}
