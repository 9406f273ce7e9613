"""Seeds and random generators that derive from the run's seed and the name of a step."""

import hashlib

import numpy as np


def step_seed(seed: int, step: str) -> int:
    """Return a 32-bit seed for the named step, so that no step's draws depend on those of another."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{step}".encode()).digest()[:4], "little")


def step_rng(seed: int, step: str) -> np.random.Generator:
    """Return a NumPy generator that is seeded by `step_seed`."""
    return np.random.default_rng(step_seed(seed, step))
