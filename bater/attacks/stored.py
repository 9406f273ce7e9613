"""Attacked images as the columns of a table."""

import numpy as np
import torch


def as_stored(attacked: torch.Tensor, round_to_8_bits: bool) -> np.ndarray:
    return ((attacked * 255).round().byte() if round_to_8_bits else attacked).cpu().numpy()


def change_sizes(clean: torch.Tensor, attacked: torch.Tensor) -> dict[str, np.ndarray]:
    change = (attacked - clean).flatten(1)
    return {"linf": change.abs().amax(1).cpu().numpy(), "l2": change.norm(dim=1).cpu().numpy()}


def stored_dtype(round_to_8_bits: bool) -> str:
    return "uint8" if round_to_8_bits else "float32"
