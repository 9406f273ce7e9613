"""Multi-label models, as a choice among sets of labels: the label powerset (Tsoumakas and Katakis, 2007).

A set's logit is the sum of its labels' leads over their thresholds. So the highest set is that of the labels
which are on, and its margin is the least change that moves one across. Every stage then sees one class.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from bater.core.errors import InputError
from bater.runtime.task import Task

MOST_PROTECTED = 12


class MultiLabel(BaseModel):
    """A model's labels, the probability above which each is on, and the places of those that matter."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    labels: list[str]
    thresholds: list[float]
    protected: tuple[int, ...]

    @classmethod
    def of(cls, labels: list[str], thresholds: Sequence[float], protect: Sequence[str]) -> Self:
        """Build it from one threshold or one a label, and the names that matter. With none, all do."""
        if len(thresholds) not in (1, len(labels)):
            raise InputError(f"served.multi_label has {len(thresholds)} thresholds for {len(labels)} labels.")
        key = "--protect (served.protected_labels)"
        protected = Task.protecting(protect, labels, key).protected or tuple(range(len(labels)))
        if len(protected) > MOST_PROTECTED:
            raise InputError(
                f"A detector guards up to {MOST_PROTECTED} labels, not {len(protected)}. Name those that "
                f"matter with {key}. It still gives the probabilities of all."
            )
        each = np.broadcast_to(thresholds, len(labels)).tolist()
        return cls(labels=labels, thresholds=each, protected=protected)

    def members(self) -> np.ndarray:
        """Return a matrix, sets x labels, with 1 where a set has the label.

        Set n has the i-th protected label if bit i of n is 1.
        """
        matrix = np.zeros((2 ** len(self.protected), len(self.labels)), np.float32)
        matrix[:, self.protected] = np.arange(len(matrix))[:, None] >> np.arange(len(self.protected)) & 1
        return matrix

    def classes(self) -> list[str]:
        """Return the name of each set, such as `cat+dog`."""
        short = [label.partition(",")[0] for label in self.labels]
        names = np.array(short if len(set(short)) == len(short) else self.labels)
        return [
            "+".join(names[row > 0]) or ("no label" if "none" in names else "none") for row in self.members()
        ]
