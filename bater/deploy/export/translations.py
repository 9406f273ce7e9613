"""PyTorch operations that the exporter does not translate to ONNX, or not as the library needs them."""

from collections.abc import Sequence
from typing import Any

import torch
from onnxscript import opset18

OPSET = opset18.version
op: Any = opset18  # its annotations leave out the lists that it takes as constants


def _cdist(rows: Any, others: Any, p: float, compute_mode: int | None = None) -> Any:
    """`torch.cdist` of two matrices, in the L1 or the L2 norm."""
    gaps = op.Sub(op.Unsqueeze(rows, [1]), others)
    return {1.0: op.ReduceL1, 2.0: op.ReduceL2}[p](gaps, [2], keepdims=0)


def _logsumexp(values: Any, dim: Sequence[int], keepdim: bool = False) -> Any:
    """`torch.logsumexp`. ONNX Runtime's own can give NaN for a row in which some values are -inf."""
    highest = op.ReduceMax(values, dim)
    result = op.Add(highest, op.Log(op.ReduceSum(op.Exp(op.Sub(values, highest)), dim)))
    return result if keepdim else op.Squeeze(result, dim)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten._cdist_forward.default: _cdist,
    torch.ops.aten.logsumexp.default: _logsumexp,
}
