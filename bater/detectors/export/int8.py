"""Copies in int8 of the networks that a detector adds to the user's model, where that pays."""

import time
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn.functional import cosine_similarity

from bater.detectors.detector import Detector
from bater.detectors.export.tracing import quiet, trace
from bater.models.classifier import Classifier
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import to_unit_range
from bater.runtime.exported import open_session
from bater.signals import signal_class
from bater.signals.logit_spread import centre

DOMAIN = "bater"
# A copy is used if it takes at most this share of the time, and its centred logits keep this mean cosine.
_MOST_TIME, _LEAST_COSINE = 0.8, 0.95
_TIMED = 5
_CONVOLUTIONAL = ["Conv", "Add", "Relu", "Clip", "MaxPool"]


class Int8Network(Classifier):
    """A network as ONNX Runtime runs it in int8. A trace gets one node, in whose place `graph` is to go."""

    def __init__(self, network: Classifier, graph: onnx.ModelProto, name: str) -> None:
        super().__init__(network.spec, nn.Identity())
        self.graph, self.name, self._session = graph, name, open_session(graph.SerializeToString())

    def own_logits(self, images: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_exporting():
            shape = len(images), len(self.spec.output_names)
            return torch.onnx.ops.symbolic(
                f"{DOMAIN}::{self.name}", [images], dtype=images.dtype, shape=shape
            )
        return _run(self._session, images)


class _OwnLogits(nn.Module):
    def __init__(self, network: Classifier) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network.own_logits(images)


@torch.no_grad()
def in_int8(detector: Detector, images: np.ndarray) -> tuple[Detector, dict[str, Int8Network]]:
    """Return the detector with int8 copies of its own networks, and those by name. It needs a new threshold.

    What predicts stays as it is, and so does a network whose layers a signal reads. The uint8 `images` are
    clean ones, which set the activations' ranges and test each copy.
    """
    models, copies = dict(detector.models), dict[str, Int8Network]()
    tapped = any(
        layers and signal_class(name).reads_passes for name, layers in detector.description.signals.items()
    )
    for name, model in detector.models.items():
        own = model.passes
        if name == CLASSIFIER and (model.original is None or tapped):
            continue
        found = [
            _copy_of(each, _inputs(detector, name, each, images), f"{name}_{i}") for i, each in enumerate(own)
        ]
        copies |= {each.name: each for each in found if each is not None}
        models[name] = _with_passes(model, [new or old for new, old in zip(found, own, strict=True)])
    return detector.with_models(models), copies


def _with_passes(model: Model, passes: list[Classifier]) -> Model:
    changed = copy(model)
    changed.layer_shapes, changed.passes = model.layer_shapes, passes
    changed.predictors = passes if model.original is None else model.predictors
    changed._modules = model._modules | {"members": nn.ModuleList(passes)}
    return changed


def _inputs(detector: Detector, name: str, network: Classifier, images: np.ndarray) -> torch.Tensor:
    """Return what the network gets when the detector scans the images, such as mirrored or noisy copies."""
    seen: list[torch.Tensor] = []
    spy = copy(network)
    spy.own_logits = lambda images: seen.append(images) or network.own_logits(images)  # type: ignore[method-assign, func-returns-value]
    model = detector.models[name]
    watched = _with_passes(model, [spy if each is network else each for each in model.passes])
    detector.with_models(detector.models | {name: watched}).scorer()(to_unit_range(images, detector.device))
    return torch.cat(seen)


def _copy_of(network: Classifier, images: torch.Tensor, name: str) -> Int8Network | None:
    """Return the network in int8, or None if that fails, is no faster or changes its logits too much."""
    ranges, tests = images[::2], images[1::2]
    try:
        quantised = _quantise(plain := trace(_OwnLogits(network).eval(), images[:1]), ranges)
        before, after = (open_session(each.SerializeToString(), 1) for each in (plain, quantised))
    except Exception:  # the quantiser knows fewer networks than the runtime, and float32 will do
        return None
    old, new = (centre(network.class_logits(_run(each, tests))) for each in (before, after))
    kept = cosine_similarity(old, new).mean() >= _LEAST_COSINE
    if kept and _seconds(after, tests[:1]) <= _MOST_TIME * _seconds(before, tests[:1]):
        return Int8Network(network, quantised, name)
    return None


def _quantise(model: onnx.ModelProto, images: torch.Tensor) -> onnx.ModelProto:
    """Quantise a convolutional network with fixed ranges, and a transformer with those of each image."""
    kinds = [node.op_type for node in model.graph.node]
    feeds = iter([{model.graph.input[0].name: image.numpy()} for image in images.split(1)])
    reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
    # Weights of 7 bits, since 8 overflow on CPUs without VNNI, where the threshold would then not hold.
    options: dict[str, Any] = {
        "per_channel": True,
        "reduce_range": True,
        "weight_type": quantization.QuantType.QInt8,
    }
    with TemporaryDirectory() as folder, quiet():
        fused, out = Path(folder, "fused.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, out)
        quantization.quant_pre_process(out, fused, skip_symbolic_shape=True)
        if kinds.count("Conv") > kinds.count("MatMul"):
            options |= {
                "activation_type": quantization.QuantType.QUInt8,
                "op_types_to_quantize": _CONVOLUTIONAL,
            }
            quantization.quantize_static(fused, out, reader, **options)
        else:
            quantization.quantize_dynamic(fused, out, ["MatMul", "Gemm"], **options)
        return onnx.load(out)


def _run(session: Any, images: torch.Tensor) -> torch.Tensor:
    name = session.get_inputs()[0].name
    found = [session.run(None, {name: one.contiguous().numpy()})[0] for one in images.split(1)]
    return torch.from_numpy(np.concatenate(found))


def _seconds(session: Any, image: torch.Tensor) -> float:
    times = [time.perf_counter()]
    for _ in range(_TIMED):
        _run(session, image)
        times.append(time.perf_counter())
    return float(np.diff(times).min())


def splice(graph: onnx.GraphProto, copies: dict[str, Int8Network]) -> None:
    """Replace each node that an `Int8Network` left in a trace with its graph."""
    nodes = []
    for node in graph.node:
        if node.domain != DOMAIN:
            nodes.append(node)
            continue
        inner = onnx.compose.add_prefix_graph(copies[node.op_type].graph.graph, f"{node.op_type}/")
        nodes += [
            onnx.helper.make_node("Identity", node.input, [inner.input[0].name]),
            *inner.node,
            onnx.helper.make_node("Identity", [inner.output[0].name], node.output),
        ]
        graph.initializer.extend(inner.initializer)
    graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, graph.name, graph.input, graph.output, graph.initializer, value_info=graph.value_info
        )
    )
