"""How much of an L-inf budget an attacker can use."""

import math


def usable_budget(eps: float, round_to_8_bits: bool) -> float:
    """An image file can only move by whole steps of 1/255, so 0.01 shrinks to 2/255."""
    # The slack lets 0.03137, which is 8/255 as people type it, mean eight steps.
    return math.floor(eps * 255 + 0.002) / 255 if round_to_8_bits else eps
