"""Every allowed set of whole weights, for a few rows."""

from itertools import combinations_with_replacement

import numpy as np


def all_weights(limits):
    moves = [(row, step) for row in np.flatnonzero(limits.free) for step in (-1, 1)]
    found = set()
    for count in range(limits.budget + 1):
        for chosen in combinations_with_replacement(moves, count):
            weights = [1] * limits.rows
            for row, step in chosen:
                weights[row] += step
            if min(weights) >= 0 and max(weights) <= limits.max_repeats:
                found.add(tuple(weights))
    return np.array(sorted(found))
