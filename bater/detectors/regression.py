"""The logistic heads that turn features into a score."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict, Field

from bater.detectors.method import layer_of


class LogisticHead(BaseModel):
    """The log odds of an attack: bias + sum of weight x feature."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weights: dict[str, float]
    bias: float

    def __call__(self, features: Mapping[str, torch.Tensor]) -> torch.Tensor:
        values = torch.stack([features[name] for name in self.weights], 1)
        # Summed in float64, so that a feature table and a scan round alike.
        weights = torch.tensor(list(self.weights.values()), dtype=torch.float64, device=values.device)
        return values.double() @ weights + self.bias


class Regression(BaseModel):
    """One or more logistic heads, stored as `rules`. The score is the log of the sum of their odds.

    Higher is more suspect.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    rules: list[LogisticHead] = Field(min_length=1)

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for head in self.rules for name in head.weights))

    @property
    def layers(self) -> list[str]:
        return [layer for layer in dict.fromkeys(map(layer_of, self.features)) if layer]

    def matrix(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The weights as `features` x heads, and the heads' biases, in float64."""
        weights = [[head.weights.get(name, 0.0) for head in self.rules] for name in self.features]
        biases = [head.bias for head in self.rules]
        return torch.tensor(weights, dtype=torch.float64), torch.tensor(biases, dtype=torch.float64)

    def __call__(self, features: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return torch.stack([head(features) for head in self.rules]).logsumexp(0).float()

    def score_rows(self, rows: pd.DataFrame) -> np.ndarray:
        """The score of each row of a feature table."""
        return self({name: torch.tensor(rows[name].to_numpy()) for name in self.features}).numpy()
