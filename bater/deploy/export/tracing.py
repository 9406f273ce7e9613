"""Tracing a module to an ONNX model, for a batch of one fixed size."""

import io
import logging
import operator
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from itertools import groupby

import onnx
import torch
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants
from torch import fx, nn

from bater.deploy.export.translations import OPSET, TRANSLATIONS

_ATEN = torch.ops.aten


@torch.no_grad()
def trace(module: nn.Module, images: torch.Tensor) -> onnx.ModelProto:
    """The module's computation on any images of this shape and type."""
    module(images)  # what the library caches must be filled with real tensors, and not with the tracer's
    with _quiet():
        program = torch.export.export(module, (images,), strict=False)
        _stack_whole_matrices(program.graph)
        program.graph_module.recompile()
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
def _quiet() -> Iterator[None]:
    """Hide the exporter's notices and the graphs that it prints on failure. Its errors are raised."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _stack_whole_matrices(graph: fx.Graph) -> None:
    """Where all columns of a matrix are stacked again in their order, take the matrix instead.

    Features are named one by one, and hundreds of nodes for that would slow both the export and its file.
    """
    for stack in graph.find_nodes(op="call_function", target=_ATEN.stack.default):
        if stack.args[1:] != (1,):
            continue
        with graph.inserting_before(stack):
            parts = []
            for unbind, group in groupby(stack.args[0], _unbind_of):
                columns = list(group)
                if unbind and [each.args[1] for each in columns] == list(range(len(unbind.meta["val"]))):
                    parts.append(unbind.args[0])
                else:
                    parts += [graph.call_function(_ATEN.unsqueeze.default, (each, 1)) for each in columns]
        stack.target, stack.args = _ATEN.cat.default, (parts, 1)
    graph.eliminate_dead_code()


def _unbind_of(node: fx.Node) -> fx.Node | None:
    """The call of `unbind(1)` that this node is one result of, if any."""
    source = node.args[0] if node.target is operator.getitem else None
    is_unbind = isinstance(source, fx.Node) and source.target is _ATEN.unbind.int and source.args[1:] == (1,)
    return source if is_unbind and isinstance(source, fx.Node) else None
