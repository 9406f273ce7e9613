"""Tracing a module to an ONNX model, for a batch of one fixed size."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx
import onnx_ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18
from onnxscript.optimizer import fold_constants
from torch import nn
from torch.nn.functional import affine_grid, pad

OPSET = opset18.version
op: Any = opset18  # its annotations leave out the lists that it takes as constants
# By their numbers in PyTorch.
_PADDINGS, _REFLECTION = ("zeros", "border", "reflection"), 2


def _cdist(rows: Any, others: Any, p: float, compute_mode: int | None = None) -> Any:
    """Translate `torch.cdist` of two matrices, in the L1 or the L2 norm."""
    gaps = op.Sub(op.Unsqueeze(rows, [1]), others)
    return {1.0: op.ReduceL1, 2.0: op.ReduceL2}[p](gaps, [2], keepdims=0)


def _logsumexp(values: Any, dim: Sequence[int], keepdim: bool = False) -> Any:
    """Translate `torch.logsumexp`. ONNX Runtime's own can give NaN for a row that holds -inf."""
    highest = op.ReduceMax(values, dim)
    result = op.Add(highest, op.Log(op.ReduceSum(op.Exp(op.Sub(values, highest)), dim)))
    return result if keepdim else op.Squeeze(result, dim)


def _affine_grid(theta: Any, size: Sequence[int], align_corners: bool) -> Any:
    """Translate `affine_grid` as one matrix product. PyTorch's own translation is far slower."""
    identity = torch.eye(2, 3)[None]
    places = affine_grid(identity, [1, 1, *size[2:]], align_corners).view(-1, 2)
    product = op.MatMul(_constant(pad(places, (0, 1), value=1)), op.Transpose(theta, perm=[0, 2, 1]))
    return op.Reshape(product, [-1, *size[2:], 2])


def _grid_sample(images: Any, grid: Any, mode: int, padding: int, align_corners: bool) -> Any:
    """Translate `grid_sample`. ONNX Runtime is quick only with zeros as padding, so reflect the grid."""
    if padding == _REFLECTION and not align_corners:
        one, inner = _constant(torch.tensor(1.0)), 1 - 1 / torch.tensor([images.shape[3], images.shape[2]])
        inner = inner.repeat(1, *grid.shape[1:3], 1)  # it broadcasts two values slowly
        turns = op.Floor(op.Mul(op.Add(grid, one), _constant(torch.tensor(0.25))))
        grid = op.Sub(one, op.Abs(op.Sub(op.Sub(grid, op.Mul(turns, _constant(torch.tensor(4.0)))), one)))
        grid, padding = op.Min(op.Max(grid, _constant(-inner)), _constant(inner)), 0
    names = {"mode": ("bilinear", "nearest", "bicubic")[mode], "padding_mode": _PADDINGS[padding]}
    return op.GridSample(images, grid, align_corners=int(align_corners), **names)


def _constant(values: torch.Tensor) -> Any:
    return op.Constant(value=onnx_ir.tensor(values.numpy()))


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten._cdist_forward.default: _cdist,
    torch.ops.aten.affine_grid_generator.default: _affine_grid,
    torch.ops.aten.grid_sampler.default: _grid_sample,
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
