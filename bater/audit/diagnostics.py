"""Convergence diagnostics for Markov chains. Each takes the draws of one number, as chains x draws."""

import numpy as np
from scipy.signal import fftconvolve


def r_hat(chains: np.ndarray) -> float:
    """Split R-hat. Each chain is cut in halves, so a drift within one chain also raises it."""
    within, total = _variances(_halves(chains))
    if within == 0:
        return 1.0 if total == 0 else np.inf
    return float(np.sqrt(total / within))


def effective_size(chains: np.ndarray) -> float:
    """The effective sample size by Geyer's initial monotone sequence, capped at the number of draws."""
    chains = _halves(chains)
    within, total = _variances(chains)
    if total == 0:
        return float(chains.size)
    length = chains.shape[1]
    centred = chains - chains.mean(1, keepdims=True)
    covariances = fftconvolve(centred, centred[:, ::-1], axes=1)[:, length - 1 :].mean(0) / (length - 1)
    correlations = 1 - (within - covariances) / total
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(1)
    time = 2 * np.minimum.accumulate(pairs.clip(min=0)).sum() - 1
    return float(chains.size / max(time, 1))


def _halves(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    # Subtract the first value, so that a constant has a variance of exactly 0.
    return np.vstack([chains[:, :half], chains[:, -half:]]) - chains[0, 0]


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """The mean variance within a chain, and the pooled estimate of the posterior's variance."""
    return chains.var(1, ddof=1).mean(), chains.var(1).mean() + chains.mean(1).var(ddof=1)
