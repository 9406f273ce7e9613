"""`load`, which opens a saved detector under PyTorch, or an exported one under ONNX Runtime."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bater.core.errors import InputError
from bater.core.installed import remedy_for

if TYPE_CHECKING:
    import torch
    from torch import nn


def is_exported(path: Path) -> bool:
    """Return whether the path names an ONNX file, and not a detector's folder."""
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def load(
    folder: str | PathLike[str], network: "nn.Module | None" = None, device: "str | torch.device" = "auto"
) -> Any:
    """Open a saved detector. A folder's files are checked against their checksums. No code is run from any.

    Args:
        folder: A folder that the workflow or `Detector.save` wrote, such as `models/detector`. Or the
            `.onnx` file of `bater export`, which needs no PyTorch and runs on the CPU.
        network: An instance of the network, if the detector was fitted for a custom one (`model.name` was
            `FILE.py:FUNCTION`). It is copied, and the copy gets the saved weights. If the detector guards a
            model that bater left unchanged, pass that model or an untrained instance. Leave it out for any
            other detector.
        device: `"cpu"`, `"cuda"`, `"cuda:N"` or a `torch.device`. `"auto"` takes a GPU if there is one.

    Returns:
        A `Detector` on that device, or for an ONNX file an `ExportedDetector`.

    Raises:
        InputError: The folder holds no detector, or a damaged one, or one in a newer format. Or `network`
            is missing, is not wanted, or differs from the network that the detector was fitted for, as a
            retrained one does. Or the device is unknown or absent.

    Example:
        ```python
        import bater

        detector = bater.load("models/detector", device="cpu")
        verdicts = detector.scan(detector.read(["a.png", "b.jpg"]))
        ```
    """
    try:
        if is_exported(Path(folder)):
            return load_exported(Path(folder), network, device)
        from bater.detectors import detector  # late, since an exported file needs no PyTorch
    except ModuleNotFoundError as error:
        cause = (remedy_for(error) or error) if Path(folder).exists() else "It does not exist."
        raise InputError(f"{folder} cannot be opened. {cause}") from None
    return detector.load(folder, network, device)


def load_exported(path: Path, network: object, device: object, threads: int = 0) -> Any:
    """Open an exported detector. A network, or a device other than the CPU, raises an InputError."""
    if network is not None:
        raise InputError(f"{path} holds its own network. Do not pass one in.")
    if str(device) not in ("auto", "cpu"):
        raise InputError(f"{path} runs on the CPU. For the device {device}, use the detector's folder.")
    if not path.is_file():
        raise InputError(f"There is no {path}. `bater export --out {path.name}` makes it.")
    from bater.runtime.exported import ExportedDetector  # late, since a folder needs no ONNX Runtime

    return ExportedDetector(path, threads)
