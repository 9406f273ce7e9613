"""One ONNX model for any number of images, from graphs that each take a fixed number.

A network may branch on its batch's size or reshape by it, so a trace holds for one size only. Looping over
such traces also bounds the memory, however large the batch is.
"""

import hashlib
import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.compose import add_prefix_graph

from bater.detectors.export.tracing import OPSET
from bater.runtime.exported import ASSESSMENT, INPUT, REMAINDER

# The file's outputs, and those of them that the traces give.
OUTPUTS = {
    "label": TensorProto.INT64,
    "confidence": TensorProto.FLOAT,
    "score": TensorProto.FLOAT,
    "p_value": TensorProto.DOUBLE,
    "flagged": TensorProto.BOOL,
    "reason": TensorProto.INT64,
    "probabilities": TensorProto.FLOAT,
    "alarm_scores": TensorProto.FLOAT,
}
_TRACED = {name: OUTPUTS[name] for name in ASSESSMENT}
# The reason is an alarm's place, or -1, since few runtimes have strings. `set_calibration` adds the tables.
_VERDICTS = """
verdicts (float[N, A] alarm_scores) => () {
    last = Constant <value_ints = [1]> ()
    zero = Constant <value_float = 0.0> ()
    one = Constant <value_float = 1.0> ()
    infinity = Div(one, zero)
    none = Constant <value_int = -1> ()
    total = ReduceSum <keepdims = 0> (alarm_scores, last)
    broken = IsNaN(total)
    highest = ReduceMax <keepdims = 0> (alarm_scores, last)
    score = Where(broken, total, highest)
    infinite = IsInf(score)
    odd = Or(broken, infinite)
    ranked = Where(odd, infinity, score)
    column = Unsqueeze(ranked, last)
    lower = Less("calibration/scores", column)
    counted = Cast <to = 7> (lower)
    below = ReduceSum <keepdims = 0> (counted, last)
    p_value = Gather("calibration/p_value", below)
    flagged = Gather("calibration/flagged", below)
    alarm = ArgMax <axis = 1, keepdims = 0> (alarm_scores)
    reason = Where(flagged, alarm, none)
}
"""
_BATCH = "N"


def loop_over_traces(
    traces: Mapping[int, onnx.ModelProto], shape: tuple[int, int, int], classes: int, alarms: int
) -> onnx.ModelProto:
    """Build a model that runs each trace as often as its size fits into the images that are left.

    `traces` are keyed by their batch's size, in falling order down to 1.
    """
    weights: dict[str, TensorProto] = {}
    rows = {name: list[int]() for name in OUTPUTS} | {"probabilities": [classes], "alarm_scores": [alarms]}
    nodes = [
        _integers("start", [0]),
        *(_integers(f"shape/{name}", [-1, *rows[name]]) for name in _TRACED),
        helper.make_node("Shape", [INPUT], ["count"], end=1),
    ]
    start = "start"
    for size, trace in traces.items():
        at = f"by_{size}/"
        body = _loop_body(add_prefix_graph(trace.graph, f"{at}trace/"), at, start, weights)
        nodes += [
            _integers(f"{at}size", [size]),
            helper.make_node("Sub", ["count", start], [f"{at}left"]),
            helper.make_node("Div", [f"{at}left", f"{at}size"], [f"{at}turns"]),
            helper.make_node("Squeeze", [f"{at}turns"], [f"{at}trips"]),
            helper.make_node("Cast", [f"{at}trips"], [f"{at}any"], to=TensorProto.BOOL),
            _guarded_loop(body, at, rows),
            helper.make_node("Mul", [f"{at}turns", f"{at}size"], [f"{at}done"]),
            *(
                helper.make_node("Slice", [f"{at}if/{name}", "start", f"{at}done"], [at + name])
                for name in _TRACED
            ),
            helper.make_node("Add", [start, f"{at}done"], [f"{at}end"]),
        ]
        start = f"{at}end"
    for name in _TRACED:
        nodes.append(helper.make_node("Concat", [f"by_{size}/{name}" for size in traces], [name], axis=0))
    graph = helper.make_graph(
        [*nodes, *onnx.parser.parse_graph(_VERDICTS).node],
        "detector",
        [
            helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [_BATCH, *shape]),
            helper.make_tensor_value_info(REMAINDER, TensorProto.FLOAT, [1, *shape]),
        ],
        [helper.make_tensor_value_info(name, kind, [_BATCH, *rows[name]]) for name, kind in OUTPUTS.items()],
        [*weights.values(), numpy_helper.from_array(np.zeros((1, *shape), np.float32), REMAINDER)],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def _guarded_loop(body: onnx.GraphProto, at: str, rows: Mapping[str, list[int]]) -> onnx.NodeProto:
    """Return an If that runs the loop, or gives each output a row of zeros if there are no images for it.

    OpenVINO returns an earlier call's values for a loop that runs zero times, and misreads an empty constant.
    """
    loop = [helper.make_node("Loop", [f"{at}trips", ""], [f"{at}all_{name}" for name in _TRACED], body=body)]
    skip = []
    for name, kind in _TRACED.items():
        loop.append(helper.make_node("Reshape", [f"{at}all_{name}", f"shape/{name}"], [f"{at}then/{name}"]))
        zero = helper.make_tensor(name, kind, [1, *rows[name]], [0] * math.prod(rows[name]))
        skip.append(helper.make_node("Constant", [], [f"{at}else/{name}"], value=zero))

    def branch(nodes: list[onnx.NodeProto], prefix: str) -> onnx.GraphProto:
        outputs = [helper.make_tensor_value_info(prefix + name, kind, None) for name, kind in _TRACED.items()]
        return helper.make_graph(nodes, prefix, [], outputs)

    then, otherwise = branch(loop, f"{at}then/"), branch(skip, f"{at}else/")
    return helper.make_node(
        "If", [f"{at}any"], [f"{at}if/{name}" for name in _TRACED], then_branch=then, else_branch=otherwise
    )


def _loop_body(
    trace: onnx.GraphProto, at: str, start: str, weights: dict[str, TensorProto]
) -> onnx.GraphProto:
    """Build a graph that runs the trace on one turn's images. `weights` gets each distinct weight once."""
    nodes = [
        helper.make_node("Identity", [f"{at}going"], [f"{at}going_on"]),
        helper.make_node("Mul", [f"{at}turn", f"{at}size"], [f"{at}offset"]),
        helper.make_node("Add", [start, f"{at}offset"], [f"{at}first"]),
        helper.make_node("Add", [f"{at}first", f"{at}size"], [f"{at}beyond"]),
        helper.make_node("Slice", [INPUT, f"{at}first", f"{at}beyond"], [trace.input[0].name]),
        helper.make_node("Identity", [REMAINDER], [trace.input[1].name]),
    ]
    for tensor in trace.initializer:
        own, tensor.name = tensor.name, ""
        tensor.name = f"weights/{hashlib.sha256(tensor.SerializeToString()).hexdigest()[:24]}"
        weights.setdefault(tensor.name, tensor)
        # ONNX Runtime picks its fast kernels only for weights within the loop. It folds this into one.
        nodes += [
            _integers(f"{own}/shape", list(tensor.dims)),
            helper.make_node("Reshape", [tensor.name, f"{own}/shape"], [own], allowzero=1),
        ]
    kinds = {"turn": TensorProto.INT64, "going": TensorProto.BOOL, "going_on": TensorProto.BOOL}
    turn, going, going_on = (helper.make_tensor_value_info(at + name, kinds[name], []) for name in kinds)
    outputs, shapes = [going_on, *trace.output], [*trace.input, *trace.value_info]
    return helper.make_graph([*nodes, *trace.node], f"{at}body", [turn, going], outputs, value_info=shapes)


def _integers(name: str, values: list[int]) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values, np.int64)))
