"""From a detector to a checked ONNX file."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import torch

from bater.core.errors import InputError
from bater.core.installed import installed_version
from bater.core.storage import FORMAT_VERSION, replacing
from bater.detectors.detector import Detector
from bater.detectors.export.check import (
    INT8_TOLERANCE,
    SCORE_TOLERANCE,
    Agreement,
    check_file,
    synthetic_images,
)
from bater.detectors.export.int8 import Int8Network, in_int8, splice
from bater.detectors.export.loops import loop_over_traces
from bater.detectors.export.traceable import TraceableDetector, record_copies
from bater.detectors.export.tracing import trace
from bater.runtime.arrays import as_floats
from bater.runtime.calibration import Calibration
from bater.runtime.exported import PRODUCER, set_calibration
from bater.signals import signal_class

# Small images go through in groups, since each operation and each read of the weights has a fixed cost.
# A photo alone already fills the CPU's cache.
_GROUP, _MOST_GROUPED_PIXELS = 16, 96 * 96
_SINGLE_CHECKS, _FOR_RANGES = 5, 64
# Protocol Buffers' limit for one message.
_MOST_BYTES = 2**31 - 1


def export_detector(
    detector: Detector, out: Path, clean: Iterable[np.ndarray] | None = None, known_clean: bool = False
) -> Agreement:
    """Write a detector on the CPU as one ONNX file, which appears only if it gives the library's verdicts.

    With batches of `clean` images, its own networks run in int8 where that pays, and the images then set the
    threshold. Raises InputError, naming the method and the network, if they cannot be exported.
    """
    sizes = (_GROUP, 1) if math.prod(detector.shape[1:]) <= _MOST_GROUPED_PIXELS else (1,)
    images = synthetic_images(sum(sizes[:-1]) + _SINGLE_CHECKS, detector.shape)
    with _as_refusal(detector):
        if detector.description.smoothing is not None:
            raise InputError("Its certificate needs secret noise for each scan, which ONNX does not promise.")
        if any(signal_class(name).needs_gradients for name in detector.description.signals):
            raise InputError("Each of its scans follows the network's gradient, which ONNX does not compute.")
        if detector.description.network.no_gradient:
            raise InputError("Its model has no copy in PyTorch to trace.")
        _require_small_enough(detector)
        record_copies(detector)
    copies: dict[str, Int8Network] = {}
    if clean is not None and sizes == (1,):
        detector, copies, images = _quantised(detector, iter(clean), images, known_clean)
    with _as_refusal(detector):
        module, remainder = TraceableDetector(detector).eval(), torch.zeros(1, *detector.shape)
        traces = {size: trace(module, torch.tensor(images[:size]), remainder) for size in sizes}
        splice(traces[1].graph, copies)
        alarms = len(detector.description.regression.alarms)
        model = loop_over_traces(traces, detector.shape, len(detector.outputs), alarms)
        model.producer_name, model.producer_version = PRODUCER, installed_version()
        onnx.helper.set_model_props(model, metadata(detector) | {"int8": json.dumps(list(copies))})
        set_calibration(model, detector.calibration)
        with replacing(out, private=True) as partial:
            partial.write_bytes(model.SerializeToString())
            del model, module, traces  # the runtime is about to make its own copies of the weights
            found = check_file(partial, detector, images, INT8_TOLERANCE if copies else SCORE_TOLERANCE)
        return replace(found, int8=tuple(copies))


@contextmanager
def _as_refusal(detector: Detector) -> Iterator[None]:
    """Turn a failure into an InputError that names the method, the network and the cause."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the tracer, the runtime and the user's network each raise their own kinds
        description = detector.description
        raise InputError(
            f"The detector {description.method!r} on the network {description.network.name!r} cannot be "
            f"exported. {_cause(error)} Nothing was written. `bater scan` and `bater serve` can run it."
        ) from None


def _quantised(
    detector: Detector, batches: Iterator[np.ndarray], synthetic: np.ndarray, known_clean: bool
) -> tuple[Detector, dict[str, Int8Network], np.ndarray]:
    """Return the detector as `in_int8` leaves it, with a new threshold, and the images to check it on."""
    first = [next(batches)]
    while sum(map(len, first)) < _FOR_RANGES and (batch := next(batches, None)) is not None:
        first.append(batch)
    images = np.rint(255 * as_floats(np.concatenate(first)[:_FOR_RANGES])).astype(np.uint8)
    changed, copies = in_int8(detector, images)
    if not copies:
        return detector, copies, synthetic
    scores = np.concatenate([changed.scan(batch).score for batch in chain(first, batches)])
    changed.replace_calibration(Calibration(scores, detector.fpr), known_clean)
    return changed, copies, images[:_SINGLE_CHECKS]


def metadata(detector: Detector) -> dict[str, str]:
    """Return what a caller needs beside the graph, such as the preprocessing. Each value is JSON."""
    channels, height, width = detector.shape
    steps, spec = detector.preprocessing, detector.description.network
    own = {"resize": "cover", "crop": [height, width], "interpolation": "bicubic", "backend": "pillow"}
    values = {
        "format_version": FORMAT_VERSION,
        "method": detector.description.method,
        "classes": detector.classes,
        "outputs": detector.outputs,
        "alarms": list(detector.description.regression.alarms),
        "licences": [
            {"network": each.name, "licence": each.licence}
            for each in (spec, *detector.description.other_networks.values())
        ],
        "preprocessing": {
            "mode": "L" if channels == 1 else "RGB",
            **(own | {"upright": True} if steps is None else steps.model_dump()),
            "transparency": "on_white" if steps is None or steps.on_white else "dropped",
            "white_level": spec.white_level,
        },
        "description": detector.description.model_dump(mode="json"),
    }
    return {name: json.dumps(value) for name, value in values.items()}


def _require_small_enough(detector: Detector) -> None:
    distinct: dict[str, list[torch.Tensor]] = {}
    for network in detector.classifier.passes:
        for name, weight in network.state_dict().items():
            if not any(map(weight.equal, same_name := distinct.setdefault(name, []))):
                same_name.append(weight)
    size = sum(weight.nbytes for weights in distinct.values() for weight in weights)
    if size > _MOST_BYTES:
        raise InputError(f"Its weights take {size / 2**30:.1f} GiB, and one ONNX file holds at most 2.")


def _cause(error: BaseException) -> str:
    """Return the first line of the innermost error, which the tracer wraps in pages of advice."""
    if isinstance(error, InputError):
        return str(error)
    while error.__cause__ is not None:
        error = error.__cause__
    line = str(error).strip().partition("\n")[0]
    return f"It raised {type(error).__name__}: {line[:300].rstrip('.')}."
