"""Production code that shares nothing with bater: functions from a path to a network's input."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def opencv(path: str) -> Any:
    pixels: Any = cv2.imread(path)
    return (
        ((cv2.resize(pixels, (224, 224))[..., ::-1] / 255 - MEAN) / STD).transpose(2, 0, 1).astype(np.float32)
    )


def albumentations(path: str) -> Any:
    import albumentations as a

    steps = a.Compose([a.LongestMaxSize(160), a.PadIfNeeded(160, 160, fill=114), a.Normalize()])
    return steps(image=cv2.imread(path, cv2.IMREAD_COLOR_RGB))["image"].transpose(2, 0, 1)


def torchvision(path: str) -> Any:
    steps = [transforms.Resize(146), transforms.CenterCrop(128), transforms.ToTensor()]
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    return transforms.Normalize(MEAN, STD)(transforms.Compose(steps)(photo))


def grey(path: str) -> Any:
    pixels: Any = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    return (cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_AREA)[None] / 255 - 0.45).astype(
        np.float32
    ) / 0.225
