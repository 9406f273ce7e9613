"""Tracing a module to an ONNX model, for a batch of one fixed size."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18
from onnxscript.optimizer import fold_constants
from torch import nn

OPSET = opset18.version
op: Any = opset18  # its annotations leave out the lists that it takes as constants


def _cdist(rows: Any, others: Any, p: float, compute_mode: int | None = None) -> Any:
    """Translate `torch.cdist` of two matrices, in the L1 or the L2 norm."""
    gaps = op.Sub(op.Unsqueeze(rows, [1]), others)
    return {1.0: op.ReduceL1, 2.0: op.ReduceL2}[p](gaps, [2], keepdims=0)


def _logsumexp(values: Any, dim: Sequence[int], keepdim: bool = False) -> Any:
    """Translate `torch.logsumexp`. ONNX Runtime's own can give NaN for a row that holds -inf."""
    highest = op.ReduceMax(values, dim)
    result = op.Add(highest, op.Log(op.ReduceSum(op.Exp(op.Sub(values, highest)), dim)))
    return result if keepdim else op.Squeeze(result, dim)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten._cdist_forward.default: _cdist,
    torch.ops.aten.logsumexp.default: _logsumexp,
}


@torch.no_grad()
def trace(module: nn.Module, *inputs: torch.Tensor) -> onnx.ModelProto:
    """Return the module's computation as an ONNX model, for any inputs of these shapes and types."""
    module(*inputs)  # what the library caches must be filled with real tensors, and not with the tracer's
    with quiet():
        program = torch.export.export(module, inputs, strict=False)
        # The optimiser drops `+ 1e-8` as if it were `+ 0`, which moves scores. So only fold constants,
        # without which ONNX Runtime does not fuse a convolution with its batch norm.
        exported = torch.onnx.export(
            program, opset_version=OPSET, optimize=False, verbose=False, custom_translation_table=TRANSLATIONS
        )
        assert exported is not None
        fold_constants(exported.model, onnx_shape_inference=True)
    passes.RemoveUnusedNodesPass()(exported.model)
    passes.ClearMetadataAndDocStringPass()(exported.model)  # stack traces, with the paths of this machine
    return exported.model_proto


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the exporter's notices and the graphs that it prints on failure. Its errors are raised."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
