"""The messages of the Open Inference Protocol over REST, with its extension for binary tensors."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from bater.core.errors import InputError, listing
from bater.deploy.server.limits import require_count

INPUT, PROBABILITIES = "images", "probabilities"
VERSION = "1"
HEADER_LENGTH = "Inference-Header-Content-Length"
OUTPUTS = {
    "label": "INT64",
    "class_name": "BYTES",
    "confidence": "FP32",
    "score": "FP32",
    "p_value": "FP64",
    "flagged": "BOOL",
    "reason": "BYTES",
    PROBABILITIES: "FP32",
}
_DTYPES = {"UINT8": "u1", "INT64": "<i8", "FP32": "<f4", "FP64": "<f8", "BOOL": "?"}
_SPARE_CONTAINERS = 1000

Shape = tuple[int, int, int]


class _Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    # Extensions that this server lacks. Ignoring them would give an answer that the client misreads.
    classification: Literal[0] = 0
    shared_memory_region: None = None


class _Input(BaseModel):
    name: Literal["images"]
    shape: list[NonNegativeInt] = Field(max_length=8, fail_fast=True)
    datatype: Literal["UINT8", "FP32", "FP64"]
    parameters: _Parameters | None = None
    data: list[Any] | None = None


class _Output(BaseModel):
    name: str = Field(max_length=256)
    parameters: _Parameters | None = None


class _Request(BaseModel):
    id: str | None = Field(None, max_length=1024)
    parameters: _Parameters | None = None
    inputs: list[_Input] = Field(min_length=1, max_length=1, fail_fast=True)
    outputs: list[_Output] | None = Field(None, max_length=len(OUTPUTS), fail_fast=True)


@dataclass(frozen=True)
class Inference:
    """A parsed request: its id, its N x C x H x W images, and whether each output is wanted in binary."""

    id: str | None
    images: np.ndarray
    binary: dict[str, bool]


@dataclass(frozen=True)
class Model:
    """The protocol's model, which parses requests and builds responses. Clients get only the `outputs`."""

    name: str
    shape: Shape
    outputs: list[str]
    max_images: int
    classes: int

    def _dims(self, output: str) -> list[int]:
        return [self.classes] if output == PROBABILITIES else []

    def metadata(self) -> dict[str, Any]:
        """Return the model's name, version, input and outputs, as the protocol's metadata response."""
        return {
            "name": self.name,
            "versions": [VERSION],
            "platform": "bater",
            "inputs": [{"name": INPUT, "datatype": "UINT8", "shape": [-1, *self.shape]}],
            "outputs": [
                {"name": name, "datatype": OUTPUTS[name], "shape": [-1, *self._dims(name)]}
                for name in self.outputs
            ],
        }

    def config(self) -> dict[str, Any]:
        """Return the metadata as Triton's model configuration, whose `dims` leave out the batch axis."""
        types = {name: OUTPUTS[name].replace("BYTES", "STRING") for name in self.outputs}
        return {
            "name": self.name,
            "platform": "bater",
            "max_batch_size": self.max_images,
            "input": [
                {"name": INPUT, "data_type": "TYPE_UINT8", "format": "FORMAT_NCHW", "dims": self.shape}
            ],
            "output": [
                {"name": name, "data_type": f"TYPE_{kind}", "dims": self._dims(name)}
                for name, kind in types.items()
            ],
        }

    def read(self, body: bytes, header_length: str | None) -> Inference:
        """Parse an inference request. `header_length` is the value of the header HEADER_LENGTH, if any."""
        split = json_length(body, header_length)
        request = self._parse(body[:split])
        default = bool(request.parameters and request.parameters.binary_data_output)
        binary = dict.fromkeys(
            [] if request.outputs else [each for each in self.outputs if each != PROBABILITIES], default
        )
        for output in request.outputs or []:
            if output.name not in self.outputs:
                raise InputError(f"There is no output {output.name!r}, only {listing(self.outputs)}.")
            own = output.parameters and output.parameters.binary_data
            binary[output.name] = default if own is None else bool(own)
        return Inference(request.id, self._images(request.inputs[0], memoryview(body)[split:]), binary)

    def _parse(self, text: bytes) -> _Request:
        # An empty list takes 3 bytes in JSON and 60 in memory, and a number 4 and 32.
        channels, height, _ = self.shape
        most = self.max_images * (1 + channels + channels * height) + _SPARE_CONTAINERS
        if text.count(b"[") + text.count(b"{") > most:
            raise InputError(f"The JSON holds more lists and objects than {self.max_images} images need.")
        require_count((text.count(b",") - _SPARE_CONTAINERS) // math.prod(self.shape), self.max_images)
        try:
            return _Request.model_validate(json.loads(text))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise InputError(
                f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"The request is not valid JSON: {error}") from None

    def _images(self, tensor: _Input, raw: memoryview) -> np.ndarray:
        dtype, size = np.dtype(_DTYPES[tensor.datatype]), math.prod(tensor.shape)
        if tuple(tensor.shape[1:]) != self.shape or not size:
            raise InputError(f"The shape must be {[-1, *self.shape]}, not empty, but it is {tensor.shape}.")
        require_count(tensor.shape[0], self.max_images)
        declared = tensor.parameters and tensor.parameters.binary_data_size
        if tensor.data is not None and not raw and declared is None:
            values = _from_json(tensor.data, dtype)
        elif tensor.data is None and declared == len(raw) == size * dtype.itemsize:
            values = np.frombuffer(raw, dtype)
        else:
            raise InputError(
                f"The input needs either `data`, or {size * dtype.itemsize:,} bytes after the JSON with "
                "that number as its `binary_data_size`."
            )
        if values.size != size:
            raise InputError(
                f"The shape {tensor.shape} needs {size:,} values, and there are {values.size:,}."
            )
        return values.reshape(tensor.shape)

    def answer(self, inference: Inference, rows: list[dict[str, Any]]) -> tuple[bytes, bytes]:
        """Return the JSON of the response to a request, and the binary tensors that follow it."""
        outputs, tensors = [], []
        for name, binary in inference.binary.items():
            values = [row[name] for row in rows]
            values = np.ravel(values).tolist() if name == PROBABILITIES else values
            output: dict[str, Any] = {
                "name": name,
                "datatype": OUTPUTS[name],
                "shape": [len(rows), *self._dims(name)],
            }
            if binary:
                tensors.append(_to_binary(values, OUTPUTS[name]))
                output["parameters"] = {"binary_data_size": len(tensors[-1])}
            else:
                output["data"] = [for_json(value) for value in values]
            outputs.append(output)
        message = {"model_name": self.name, "model_version": VERSION, "outputs": outputs}
        named = {} if inference.id is None else {"id": inference.id}
        return json.dumps(message | named).encode(), b"".join(tensors)


def json_length(body: bytes, header_length: str | None) -> int:
    """Return the number of a request's bytes that are JSON. A binary tensor follows them."""
    if header_length is None:
        return len(body)
    if not (header_length.isdecimal() and len(header_length) < 20) or int(header_length) > len(body):
        raise InputError(f"{HEADER_LENGTH} must be a number of bytes within the body.")
    return int(header_length)


def for_json(value: Any) -> Any:
    """Return the value or the list of an array's, with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, np.ndarray):
        return list(map(for_json, value.tolist()))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(data: list[Any], dtype: np.dtype) -> np.ndarray:
    try:
        values = np.array(data, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError("`data` must hold numbers, in one flat list or nested as the shape is.") from None
    if dtype != np.uint8:
        return values
    if not np.array_equal(values, values.clip(0, 255).round()):
        raise InputError("UINT8 `data` must be whole numbers from 0 to 255. Send floats in [0, 1] as FP32.")
    return values.astype(np.uint8)


def _to_binary(values: list[Any], datatype: str) -> bytes:
    if datatype != "BYTES":
        return np.array(values, _DTYPES[datatype]).tobytes()
    return b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values))
