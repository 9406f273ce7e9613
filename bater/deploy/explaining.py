"""The inputs of `bater explain`: the image to explain, and the clean images to compare it with."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from bater.core.errors import InputError
from bater.core.text import storable
from bater.deploy.inputs import count_pictures, find_files
from bater.deploy.stream import read_batches
from bater.runtime.calibration import kept_for_explanations
from bater.runtime.guard import Guard


def file_of(source: Path) -> Path:
    """Return the file that holds a source: the path itself, or the table if it is `TABLE#ROW`."""
    return source if source.exists() else Path(re.sub(r"#\d+$", "", str(source)))


def is_explanation(path: Path) -> bool:
    """Return whether `save_explanation` wrote this PNG file."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
        return image.info.get("Software") == "bater"
    return False


def read_one(source: Path, detector: Guard) -> tuple[np.ndarray, str | None]:
    """Return the pixels that `bater scan` would scan for this source, as a batch of one, and any warning."""
    file = file_of(source)
    wanted, whole = storable(str(source)), storable(str(file))
    for batch in read_batches([file], detector):
        for place, (name, error) in enumerate(zip(batch.sources, batch.errors, strict=True)):
            if error is not None and name in (wanted, whole):
                raise InputError(f"{name}: {error}")
            if name == wanted:
                return batch.images[[batch.errors[:place].count(None)]], batch.warnings[place]
    raise InputError(f"{file} is a table. Name one of its rows, counted from 0, as in {file}#0.")


def read_clean(path: Path, detector: Guard) -> np.ndarray:
    """Read as many images as an explanation uses, evenly spread under the path. All must be readable."""
    kept, seen, images = kept_for_explanations(count_pictures([path])), 0, []
    for batch in read_batches(find_files([path]), detector):
        for source, error in zip(batch.sources, batch.errors, strict=True):
            if error is not None:
                raise InputError(f"--clean: {source}: {error}")
        images.append(batch.images[np.isin(seen + np.arange(len(batch.images)), kept)])
        seen += len(batch.images)
    return np.concatenate(images)
