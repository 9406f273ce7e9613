"""A table of how training changed the standard deviations of the weights."""

import numpy as np
import pandas as pd

from bater.models.bayesian import BayesianNetwork

_COLUMNS = {
    "layer": "str",
    "weights": "int64",
    **dict.fromkeys(["start", "low", "median", "high", "moved"], "float64"),
}


def log_deviations(network: BayesianNetwork) -> dict[str, np.ndarray]:
    """Return a flat copy of the log standard deviations of each layer's weights, without the biases."""
    return {
        name.removesuffix(".weight"): values.detach().cpu().numpy().flatten()
        for name, values in zip(network.names, network.log_stds, strict=True)
        if values.ndim > 1
    }


def deviation_table(start: dict[str, np.ndarray], end: dict[str, np.ndarray]) -> pd.DataFrame:
    """Return each layer's median deviation at the start, and its outer deciles and median at the end.

    `moved` is the median factor, up or down, by which a weight's deviation has changed.
    """
    rows = [
        (
            layer,
            len(after),
            *np.exp([np.median(start[layer]), *np.quantile(after, [0.1, 0.5, 0.9])]),
            np.exp(np.median(np.abs(after - start[layer]))),
        )
        for layer, after in end.items()
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
