"""The fitted alarms, which turn features into one score."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from bater.runtime.scaling import SCALING, scaling_scores
from bater.runtime.task import Task

if TYPE_CHECKING:
    import pandas as pd

# The name of the witness's alarm, signal and network, and the one feature that its alarm reads.
WITNESS, WITNESS_DOUBT = "witness", "/witness_doubt"
# The score of an image with `Task.safe_answer`. It lies far under any threshold.
EXEMPT = -100.0


class Column(NamedTuple):
    """One column of a feature table: its name, and where it comes from.

    `option` and `of_channel` are as in `Feature`, and `title` is what an explanation calls it.
    """

    name: str
    signal: str
    layer: str = ""
    option: str = ""
    of_channel: bool = False
    title: str = ""


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class LogisticHead(_Stored):
    """The log odds of an attack: the bias plus the sum of each feature times its weight."""

    weights: dict[str, float]
    bias: float


class Alarm(_Stored):
    """Logistic heads, whose standardised score is (the log of their summed odds - centre) / scale."""

    heads: list[LogisticHead] = Field(min_length=1)
    centre: float = 0.0
    scale: float = Field(default=1.0, gt=0)

    @property
    def features(self) -> list[str]:
        """The names of the features that any head reads."""
        return list(dict.fromkeys(name for head in self.heads for name in head.weights))

    def matrix(self, features: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights as `features` x heads, and the heads' biases."""
        weights = [[head.weights.get(name, 0.0) for head in self.heads] for name in features]
        return np.array(weights), np.array([head.bias for head in self.heads])

    def scores(self, values: np.ndarray, features: list[str]) -> np.ndarray:
        """Compute the standardised score of each row of `values`, whose columns are `features`."""
        weights, biases = self.matrix(features)
        with np.errstate(invalid="ignore"):  # a score that is NaN is flagged
            return (np.logaddexp.reduce(values @ weights + biases, 1) - self.centre) / self.scale


class Regression(_Stored):
    """A detector's alarms by name. The highest of their scores counts, so they share one false-alarm rate.

    `protected` lists the classes whose mistakes matter, if not all do. With `scaling` there is one more
    alarm, which reads the file and has no head.
    """

    alarms: dict[str, Alarm] = Field(min_length=1)
    protected: tuple[int, ...] = ()
    scaling: bool = False

    @property
    def task(self) -> Task:
        return Task(self.protected)

    def without_witness(self) -> "Regression":
        """Return the other alarms, with the scores that they have beside the witness."""
        return self.model_copy(
            update={"alarms": {n: each for n, each in self.alarms.items() if n != WITNESS}}
        )

    @property
    def features(self) -> list[str]:
        """The names of the features that any alarm reads."""
        return list(dict.fromkeys(name for alarm in self.alarms.values() for name in alarm.features))

    def alarm_scores(self, values: np.ndarray) -> np.ndarray:
        """Compute each alarm's score, as N x alarms, from a matrix whose columns are `features`."""
        features = self.features
        return np.stack([alarm.scores(values, features) for alarm in self.alarms.values()], 1)

    def score_rows(self, rows: "pd.DataFrame") -> np.ndarray:
        """Compute the score of each row of a feature table, in float32 as a scan does."""
        scores = self.alarm_scores(rows[self.features].to_numpy(np.float64)).max(1).astype(np.float32)
        if self.scaling:
            scores = np.maximum(scores, scaling_scores(rows[SCALING].to_numpy()))
        if (safe := self.task.safe_answer) is not None:
            scores[(rows["predicted"] == safe).to_numpy() & np.isfinite(scores)] = EXEMPT
        return scores
