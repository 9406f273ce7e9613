"""Resizing and decoding as OpenCV and PyTorch do, by those libraries, so that no bit differs."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bater.core.errors import InputError
from bater.runtime.decode import Decoded, frame_of, open_checked


def opencv() -> Any:
    """Import and return OpenCV, or raise an InputError that says how to install it."""
    try:
        import cv2
    except ImportError:
        raise InputError("This preprocessing needs OpenCV: pip install 'bater[opencv]'.") from None
    return cv2


def resize_array(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """Resize C x H x W pixels, uint8 or float32, by a filter whose name starts with `cv2-` or `torch-`."""
    library, name, *antialias = interpolation.split("-")
    if library == "cv2":
        cv2, flag = opencv(), f"INTER_{name.upper()}"
        resized = cv2.resize(pixels.transpose(1, 2, 0), (width, height), interpolation=getattr(cv2, flag))
        return np.atleast_3d(resized).transpose(2, 0, 1)
    import torch  # late, since `prepare` otherwise starts without PyTorch

    floats = torch.from_numpy(pixels.astype(np.float32))[None]
    values = torch.nn.functional.interpolate(floats, (height, width), mode=name, antialias=bool(antialias))[0]
    return (values.round().clamp(0, 255).byte() if pixels.dtype == np.uint8 else values).numpy()


def resize_as_torchvision(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """Resize C x H x W uint8 by torchvision's own 8-bit version of one of Pillow's filters."""
    import torch
    from torchvision.transforms.v2 import InterpolationMode, functional

    mode = InterpolationMode("nearest-exact" if interpolation == "nearest" else interpolation)
    return functional.resize(torch.from_numpy(pixels.copy()), [height, width], mode, antialias=True).numpy()


def decode_by_opencv(picture: Path | bytes, upright: bool, grey: bool) -> Decoded:
    """Decode a file by `cv2.imdecode`, which differs from Pillow in EXIF tags, CMYK and 16 bits."""
    cv2 = opencv()
    flags = (cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB) | (
        0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    )
    with open_checked(picture) as (file, header):
        frame = frame_of(header)
        file.seek(0)
        if (pixels := cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)) is None:
            raise InputError("cannot be read by OpenCV, which reads the model's images")
    return Decoded(Image.fromarray(pixels), on_white=False, frame=frame)
