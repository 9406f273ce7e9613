"""`Results`, the outputs of a finished run that the figures and the pages read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from bater.core.tables import StoredTable
from bater.data.store import ImageTable
from bater.evaluation.evasion import read_attempts
from bater.evaluation.metrics import CLEAN
from bater.report.style import shortened_classes
from bater.runtime.alarms import Column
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
    provenance: Mapping[str, Any] = field(default_factory=dict)
    # Of a flagged image of a few sets, by the set's name.
    explanations: Mapping[str, Explanation] = field(default_factory=dict)

    @property
    def attacks(self) -> list[str]:
        """The names of the off-the-shelf attacks, which do not know the detector."""
        return list(self.metrics["detect"])

    @property
    def sampled_attacks(self) -> list[str]:
        """The off-the-shelf attacks whose layer summaries are stored, which leaves out the sparse ones."""
        return [name for name in self.attacks if name in self.activations]

    @property
    def adaptive_attacks(self) -> list[str]:
        """The names of the attacks that knew the detector."""
        return list(dict.fromkeys(self.attempts["attack"]))

    def ran(self, experiment: str) -> bool:
        """Return whether this experiment was run and gave any rows."""
        return len(self.experiments.get(experiment, ())) > 0

    @property
    def classes(self) -> list[str]:
        return self.description.network.classes

    @cached_property
    def class_labels(self) -> list[str]:
        """Each class's name as the figures show it."""
        return shortened_classes(self.classes)

    @cached_property
    def features(self) -> list[Column]:
        """The features that the detector reads, each with its signal and its layer."""
        read = set(self.description.regression.features)
        return [Column(*each) for each in self.distances[CLEAN].metadata["columns"] if each[0] in read]

    @property
    def model_labelled(self) -> bool:
        """Whether the model's answers on the clean images stand in for labels."""
        return self.images[CLEAN].info.model_labelled

    @property
    def sparse_classes(self) -> bool:
        """Whether most classes have too few clean images for an AUC of their own."""
        return self.counted[CLEAN]["label"].value_counts().median() < LEAST_IN_A_CLASS

    @cached_property
    def counted(self) -> dict[str, pd.DataFrame]:
        """The rows of `scores` behind the metrics: all clean images, and each attack's successes, if any."""
        rows = self.scores[(self.scores["set"] == CLEAN) | self.scores["adversarial"]]
        return {name: rows[rows["set"] == name] for name in [CLEAN, *self.attacks]}
