"""Loading a served model from an ONNX file."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from bater.core.errors import InputError, what_went_wrong
from bater.models.loaders.declared import Declared
from bater.models.loaders.preprocessing import missing_steps, unstated_error
from bater.settings import ModelSettings, ServedSettings


def load_onnx(path: Path | None, model: ModelSettings, served: ServedSettings) -> Declared:
    """Load the file, with any weights that lie beside it, and try to make a copy that has gradients."""
    if not all(map(find_spec, ("onnx_ir", "onnxruntime", "onnx2pytorch"))):
        raise InputError("An ONNX model needs an extra: pip install 'bater[onnx]'.")
    import onnx

    from bater.models.onnx_body import checked_body

    if path is None:
        raise InputError("model.name is onnx, so model.weights must name the ONNX file.")
    if missing := missing_steps(served.resize, served.crop or served.resize[1:], served.interpolation):
        raise unstated_error(missing, None)
    size = ((served.crop or served.resize) * 2)[:2]
    try:
        graph = np.frombuffer(onnx.load(path.resolve(), "protobuf").SerializeToString(), np.uint8)
        body, no_gradient = checked_body(
            torch.tensor(graph), size, (model.mean or [0])[0], (model.std or [1])[0]
        )
    except InputError as error:
        raise InputError(f"{path} cannot be served. {error}") from None
    except Exception as error:  # the parser and the runtime each raise their own kinds
        images = f"images of {size[0]} x {size[1]}"
        raise InputError(
            f"{path} is damaged, or cannot be run on {images}. {what_went_wrong(error)}"
        ) from None
    if served.multi_label and body.last_step.endswith("Softmax"):
        raise InputError(f"{path} ends in a softmax, so it gives one class. Leave out --multi-label.")
    if (
        body.last_step == "Sigmoid"
        and not served.multi_label
        and body(torch.zeros(1, body.channels, *size)).numel() > 1
    ):
        raise InputError(f"{path} ends in a sigmoid for each class. Say so with --multi-label.")
    return Declared(body, no_gradient=no_gradient)


def files_beside(path: Path | None) -> list[Path]:
    """Return the files that hold the weights of an ONNX model. Retraining may change only those."""
    import onnx

    assert path is not None
    weights = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
    names = {entry.value for each in weights for entry in each.external_data if entry.key == "location"}
    return [path.resolve().parent / name for name in sorted(names)]
