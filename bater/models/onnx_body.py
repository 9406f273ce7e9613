"""An ONNX file as a network. ONNX Runtime gives its answers, and a copy in PyTorch its gradients."""

import os
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
import onnx_ir
import onnxruntime
import torch
from onnx2pytorch import ConvertModel
from onnx_ir.passes import common as passes
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from bater.core.errors import InputError, listing, what_went_wrong

# The copy's largest error, as a share of each output's largest value. It is float32 even if the graph is not.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2
_EARLY_LAYERS, _ERRORS_ONLY = 8, 3
_REARRANGING = ("Transpose", "Reshape", "Flatten", "Shape")
_PASSING_ON = ("Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "QuantizeLinear", "DequantizeLinear")
_USUAL_OUTPUTS = ("logits", "probabilities", "probs", "scores", "output")

# The converter's layers set off this deprecation warning at every call.
warnings.filterwarnings("ignore", "Using a non-tuple sequence for multidimensional indexing")


class Tap(nn.Module):
    """Passes on one of the graph's values, so that it can be read as a layer's output."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values


class _Runtime:
    """A graph in ONNX Runtime. The copies of a network share it, and each process starts its own."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph

    def __deepcopy__(self, memo: dict) -> "_Runtime":
        return self

    def __call__(self, name: str, inputs: np.ndarray) -> list[np.ndarray]:
        return _session(self, os.getpid(), torch.get_num_threads()).run(None, {name: inputs})


@lru_cache(maxsize=4)
def _session(runtime: _Runtime, process: int, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ERRORS_ONLY, threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # PyTorch needs the cores next
    return onnxruntime.InferenceSession(runtime.graph, options, providers=["CPUExecutionProvider"])


class OnnxBody(nn.Module):
    """Maps normalised images to logits by a serialised ONNX model, which `state_dict` holds as `graph`.

    Without `with_copy` there is no gradient. `last_step` is the softmax or sigmoid that was taken off.
    """

    graph: torch.Tensor

    def __init__(self, graph: torch.Tensor, with_copy: bool) -> None:
        super().__init__()
        self.register_buffer("graph", graph)
        model = _simplified(onnx.load_model_from_string(graph.cpu().numpy().tobytes()))
        self.last_step = _end_at_logits(model.graph)
        if len(model.graph.inputs) != 1 or len((given := model.graph.inputs[0]).shape or ()) != 4:
            raise InputError("It must have one input, of images: N x C x H x W, or N x H x W x C.")
        assert given.shape is not None
        assert given.dtype is not None
        sizes = [side if isinstance(side, int) and side > 0 else 0 for side in given.shape]
        self._input, self.dtype, self._channels_last = (
            str(given.name),
            given.dtype.numpy(),
            sizes[3] in (1, 3),
        )
        self.channels = sizes[3 if self._channels_last else 1] or 3
        # A quantised graph may take its scales from the whole batch.
        self._batch = sizes[0] or (0 if with_copy else 1)
        early = _early_values(model.graph) if with_copy else []
        model.graph.outputs.extend(early)
        passes.RemoveUnusedNodesPass()(model)
        self.taps = nn.ModuleList(Tap() for _ in range(len(early) or 1))
        self.layer_names = [f"taps.{number}" for number in range(len(self.taps))]
        # The converter names its layers by these, and PyTorch takes a dot for a path.
        for number, value in enumerate(each for node in model.graph for each in node.outputs if each.name):
            value.name = f"bater_{number}"
        halved = any(each.dtype == onnx_ir.DataType.FLOAT16 for each in model.graph.initializers.values())
        self.tolerance, proto = _HALF_TOLERANCE if halved else _TOLERANCE, onnx_ir.to_proto(model)
        self._runtime, self.copy = (
            _Runtime(proto.SerializeToString()),
            _converted(proto) if with_copy else None,
        )
        self._first_weight = [each.detach().clone() for each in self.parameters()][:1]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits, *early = self.outputs(images, self.copy is not None and self._needs_copy(images))
        for tap, values in zip(self.taps, early or [logits], strict=True):
            tap(values)
        return logits

    def _needs_copy(self, images: torch.Tensor) -> bool:
        """Return whether a gradient or a trace is wanted, or the weights are a noisy draw."""
        if torch.compiler.is_exporting() or (images.requires_grad and torch.is_grad_enabled()):
            return True
        return not all(map(torch.equal, (each.cpu() for each in self.parameters()), self._first_weight))

    def outputs(self, images: torch.Tensor, by_copy: bool) -> list[torch.Tensor]:
        """Compute the logits and the early layers' outputs, in batches of the size that the graph takes."""
        inputs = images.movedim(1, -1) if self._channels_last else images
        size = self._batch or (1 if torch.compiler.is_exporting() else len(images))
        if spare := -len(images) % size:
            inputs = torch.cat([inputs, inputs[:1].expand(spare, -1, -1, -1)])
        parts = [self._by_copy(part) if by_copy else self._by_runtime(part) for part in inputs.split(size)]
        return [torch.cat(each)[: len(images)].float() for each in zip(*parts, strict=True)]

    def _by_copy(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        copy: Any = self._recorded[0] if torch.compiler.is_exporting() else self.copy
        return found if isinstance(found := copy(inputs), list) else [found]

    @torch.no_grad()
    def record_copy(self, shape: tuple[int, int, int]) -> None:
        """Record the copy's steps for the export, which cannot follow sizes that are read from tensors."""
        assert self.copy is not None
        inputs = torch.zeros(self._batch or 1, *((*shape[1:], shape[0]) if self._channels_last else shape))
        steps = make_fx(self.copy, _error_on_data_dependent_ops=False)(inputs)
        steps.graph.eliminate_dead_code()
        steps.recompile()
        self._recorded = [steps]  # in a list, or it would join the state dict

    def _by_runtime(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        values = (inputs if self.dtype.kind == "f" else inputs.round()).numpy(force=True)
        found = self._runtime(self._input, np.ascontiguousarray(values, self.dtype))
        return [torch.from_numpy(each).to(inputs.device) for each in found]


def checked_body(graph: torch.Tensor, size: list[int], mean: float, std: float) -> tuple[OnnxBody, str]:
    """Build the network, with a copy if one agrees with ONNX Runtime. Otherwise also return why none does."""
    plain = OnnxBody(graph, with_copy=False)
    # Smooth, since on white noise some networks blow up, and with them their rounding.
    blobs = torch.rand(3, plain.channels, 6, 6, generator=torch.Generator().manual_seed(0))
    images = (nn.functional.interpolate(blobs, size, mode="bilinear") - mean) / std
    if plain.dtype.kind != "f":
        if std > 1 / 100:
            raise InputError(f"Its input is {plain.dtype}. For pixels up to 255, give --mean 0 --std 1/255.")
        images = images.round()
    plain(images)
    try:
        body = OnnxBody(graph, with_copy=True).eval().requires_grad_(False)
        with torch.enable_grad():
            found = body.outputs(images.requires_grad_(), True)
            (gradient,) = torch.autograd.grad(found[0].square().sum(), images)
        for ours, theirs in zip(found, body.outputs(images, False), strict=True):
            if not (ours - theirs).abs().max() <= body.tolerance * theirs.abs().max():
                return plain, "Its copy in PyTorch computes something else."
    except Exception as error:  # the converter raises many kinds on steps that it lacks
        return plain, str(error) if isinstance(error, InputError) else what_went_wrong(error)
    return (body, "") if gradient.isfinite().all() and gradient.any() else (plain, "Its gradient is zero.")


def _simplified(proto: onnx.ModelProto) -> onnx_ir.Model:
    """Return the same computation with each weight as a plain constant, as the converter needs."""
    model = onnx_ir.from_proto(proto)
    steps = (
        passes.InlinePass(),
        passes.LiftConstantsToInitializersPass(True, 0),
        passes.IdentityEliminationPass(),
    )
    for step in (*steps, passes.RemoveInitializersFromInputsPass(), passes.ShapeInferencePass(False, False)):
        step(model)
    for node in model.graph:
        if node.op_type == "BatchNormalization" and not node.attributes.get_int("training_mode"):
            node.attributes.pop("training_mode", None)
    return model


def _end_at_logits(graph: onnx_ir.Graph) -> str:
    """Make the logits the graph's only output, and return the name of any last step that was taken off."""
    floats = {str(each.name): each for each in graph.outputs if each.dtype and each.dtype.is_floating_point()}
    names = list(floats) if len(floats) == 1 else [name for name in _USUAL_OUTPUTS if name in floats]
    if not names:
        raise InputError(
            f"It must have one output of floats, or one called {listing(_USUAL_OUTPUTS)}. It has "
            f"{listing(each.name for each in graph.outputs)}."
        )
    graph.outputs[:] = [floats[names[0]]]
    node = floats[names[0]].producer()
    while node is not None and node.op_type in _PASSING_ON and node.inputs[0] is not None:
        node = node.inputs[0].producer()
    if node is None or not node.op_type.endswith(("Softmax", "Sigmoid")):
        return ""
    if node.op_type not in ("Softmax", "LogSoftmax", "Sigmoid") or node.inputs[0] is None:
        raise InputError(
            f"It ends in {node.op_type}, from which no logits can be had. Export it without that."
        )
    graph.outputs[:] = [node.inputs[0]]
    return node.op_type


def _early_values(graph: onnx_ir.Graph) -> list[onnx_ir.Value]:
    """Return the feature maps from the first convolution on, for as long as their channels come first."""
    found: list[onnx_ir.Value] = []
    for node in graph:
        if len(found) == _EARLY_LAYERS or (found and node.op_type in _REARRANGING):
            break
        follows = any(each in found for each in node.inputs) if found else node.op_type == "Conv"
        if follows and len((value := node.outputs[0]).shape or ()) == 4 and value not in graph.outputs:
            found.append(value)
    return found


def _converted(proto: onnx.ModelProto) -> nn.Module:
    for node in proto.graph.node:
        # The converter looks up an unknown step's name in PyTorch, so only ONNX's own may reach it.
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type):
            raise InputError(f"It has the step {node.op_type}, which is not in the ONNX standard.")
        if "Quantize" in node.op_type or any(each.HasField("g") for each in node.attribute):
            raise InputError(f"It has the step {node.op_type}, which has no gradient.")
        for target in (each for each in node.attribute if node.op_type == "Cast" and each.name == "to"):
            target.i = onnx.TensorProto.FLOAT if target.i == onnx.TensorProto.FLOAT16 else target.i
    with warnings.catch_warnings(action="ignore"):
        copy = ConvertModel(proto).float()
    for layer in copy.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    # `graph` holds these already.
    del copy.onnx_model.graph.initializer[:]
    for name, constant in list(copy.named_buffers(recurse=False)):
        copy.register_buffer(name, constant, persistent=False)
    return copy
