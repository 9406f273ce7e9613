"""Out-of-distribution images, which belong to none of the classes, for selective prediction."""

from pathlib import Path

import numpy as np

from bater.core.errors import InputError
from bater.core.seeds import step_rng
from bater.data.readers import named
from bater.data.readers.folders import folder_part, holds_images
from bater.data.readers.layouts import open_source
from bater.data.readers.source import Part
from bater.runtime.preprocess import prepare_image


def require_outliers(value: str, path: Path | None) -> None:
    """Raise InputError if `defences.outliers` names a path that is missing or cannot be opened."""
    if path is not None and not path.exists():
        raise InputError(
            f"defences.outliers is {value}, which does not exist. It takes a path, in any layout that "
            f"data.path does or a plain folder of images, or one of {', '.join(named.DOWNLOADS)}."
        )
    if path is not None:
        _last_part(value, path)


def _last_part(name: str, path: Path | None) -> Part:
    if path is not None and holds_images(path):
        return folder_part(path, held_out=True)
    try:
        return open_source(name if path is None else "outliers", path).parts[-1]
    except InputError as error:
        raise InputError(str(error).replace("data.path", "defences.outliers")) from None


def read_outliers(
    name: str, path: Path | None, count: int, shape: tuple[int, int, int], seed: int
) -> np.ndarray:
    """Read `count` random images from the data set's last part, which is its test split if it has one."""
    require_outliers(name, path)
    part = _last_part(name, path)
    if len(part.labels) < count:
        raise InputError(
            f"defences.outliers has {len(part.labels)} images, and {count} are needed. Lower defences.images."
        )
    chosen = set(step_rng(seed, "outliers").choice(len(part.labels), count, replace=False).tolist())
    images = []
    for place, (file, picture) in enumerate(part.pictures()):
        if place in chosen:
            try:
                images.append(prepare_image(picture, shape))
            except InputError as error:
                raise InputError(f"defences.outliers: {file}: {error}") from None
    return np.stack(images)
