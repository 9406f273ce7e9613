"""`ExportedDetector`, which runs the ONNX file of `bater export`, and the layout of that file."""

import json
import secrets
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from bater.core.cores import usable_cores
from bater.core.errors import InputError
from bater.core.outputs import require_outside_dvc_outputs, require_results_file
from bater.core.storage import FORMAT_VERSION, replacing
from bater.runtime.arrays import as_floats, check_layout
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.runtime.guard import Guard
from bater.runtime.scanning import Assessment, scan_readings
from bater.runtime.verdicts import Verdicts

if TYPE_CHECKING:
    import onnx

PRODUCER = "bater"
# The second input is optional. It is added to each image, and holds what 8 bits leave out of a float one.
INPUT, REMAINDER = "images", "remainder"
ASSESSMENT = ("label", "confidence", "alarm_scores", "probabilities")
_ERRORS_ONLY = 3


def open_session(model: bytes | Path, threads: int = 0) -> Any:
    """Load a model into ONNX Runtime. By default it gets OMP_NUM_THREADS, or the cores of the CPU quota."""
    onnxruntime.set_seed(secrets.randbits(31))  # a randomised witness's draws would follow from the clock
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    options.intra_op_num_threads = threads or usable_cores()
    # A spinning thread takes its core from the decoding of the next image.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class ExportedDetector(Guard):
    """A detector that ONNX Runtime runs on a CPU, from the file that `bater export` wrote.

    Get one from `bater.load`. It has no gradients and no explanations. Threads can share one.

    Attributes:
        calibration: As in `Detector`.
    """

    device = "cpu"

    def __init__(self, path: Path, threads: int = 0) -> None:
        self._path, self._threads, self._stamp = path.absolute(), threads, _stamp(path)
        try:
            self._session = open_session(path, threads)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"{path} is no ONNX file that this ONNX Runtime can load: {error}") from None
        stored = self._session.get_modelmeta().custom_metadata_map
        if "description" not in stored:
            raise InputError(f"{path} is no detector that this bater exported. `bater export` makes one.")
        try:
            if json.loads(stored["format_version"]) > FORMAT_VERSION:
                raise ValueError("its format is newer. Upgrade bater")
            self.description = Description.model_validate_json(stored["description"])
            scores = np.array(json.loads(stored["calibration"]), np.float32)
            self.calibration = Calibration(scores, json.loads(stored["fpr"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not describe a detector that this bater knows: {error}") from None
        self.task = self.description.regression.task

    def scan(self, images: np.ndarray) -> Verdicts:
        """Classify each image, and flag those that look adversarial, as `Detector.scan` does.

        Args:
            images: What `read` returned, or an array, N x C x H x W, of uint8 or of floats in [0, 1].

        Returns:
            The verdict on each.

        Raises:
            InputError: The images have the wrong type, shape or dtype, or hold floats outside [0, 1].
        """
        return scan_readings(self._assess, images, self.calibration, self.alarms, self.classes)

    def _assess(self, images: np.ndarray) -> Assessment:
        check_layout(images, self.shape)
        if images.dtype == np.uint8:
            return Assessment(
                *self._session.run(ASSESSMENT, {INPUT: np.asarray(images).reshape(-1, *self.shape)})
            )
        floats = as_floats(images).reshape(-1, *self.shape)
        rounded = np.rint(255 * floats).astype(np.uint8)
        if not (remainders := floats - as_floats(rounded)).any():
            return self._assess(rounded)
        feeds = (
            {INPUT: one[None], REMAINDER: rest[None]} for one, rest in zip(rounded, remainders, strict=True)
        )
        return Assessment(
            *map(np.concatenate, zip(*(self._session.run(ASSESSMENT, each) for each in feeds), strict=True))
        )

    def features(self, images: np.ndarray) -> np.ndarray:
        return np.empty((len(images), 0), np.float32)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the ONNX file again with the present calibration, for its owner alone.

        Args:
            folder: The file to write, which ends in .onnx. It may be the one that was loaded.

        Raises:
            InputError: Another kind of file is there, or the loaded one has changed since.
        """
        import onnx  # late, since a scan does not need it

        require_export_target(out := Path(folder))
        require_outside_dvc_outputs(out)
        self._require_unchanged()
        set_calibration(
            model := onnx.load(self._path, "protobuf", load_external_data=False), self.calibration
        )
        with replacing(out, private=True) as partial:
            partial.write_bytes(model.SerializeToString())
        if out.samefile(self._path):
            self._stamp = _stamp(out)

    def _require_unchanged(self) -> None:
        if _stamp(self._path) != self._stamp:
            raise InputError(f"{self._path} has changed since it was loaded. Load it again.")

    def __getstate__(self) -> dict[str, Any]:
        self._require_unchanged()
        return vars(self) | {"_session": self._path.read_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=open_session(state["_session"], state["_threads"]))


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def require_export_target(out: Path) -> None:
    """Raise an InputError unless `out` ends in .onnx, is writable, and is new or an earlier export."""
    if out.suffix.lower() != ".onnx":
        raise InputError(f"An exported detector's file must end in .onnx, and it is {out}.")
    require_results_file(out, [], is_export)


def is_export(path: Path) -> bool:
    """Return whether `bater export` wrote this file."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == PRODUCER
    except DecodeError:
        return False


def set_calibration(model: "onnx.ModelProto", calibration: Calibration) -> None:
    """Write the calibration into an exported model: its metadata, and the tables that its graph reads."""
    from onnx import helper, numpy_helper

    # What the calibration answers for each of its own scores, and for any score above them all.
    steps = np.append(calibration.scores, np.inf)
    tables = {
        "calibration/scores": calibration.scores.astype(np.float32),
        "calibration/p_value": calibration.p_values(steps),
        "calibration/flagged": calibration.flagged(steps),
    }
    for old in [each for each in model.graph.initializer if each.name in tables]:
        model.graph.initializer.remove(old)
    model.graph.initializer.extend(numpy_helper.from_array(table, name) for name, table in tables.items())
    own = {
        "fpr": calibration.fpr,
        "threshold": calibration.threshold,
        "calibration": calibration.scores.tolist(),
    }
    stored = {each.key: each.value for each in model.metadata_props}
    helper.set_model_props(model, stored | {name: json.dumps(value) for name, value in own.items()})
