"""Loading the labelled images that a network is trained and attacked on, and the outliers of a study."""

from collections import Counter
from pathlib import Path

from bater.data.prepare import prepare
from bater.data.readers.layouts import open_source
from bater.data.readers.named import DOWNLOADS
from bater.settings import Settings
from bater.workflow.loaders.files import locate


def prepare_images(settings: Settings, name: str, train_out: Path, clean_out: Path) -> list[str]:
    """Write the tables of training and held-out images of the data set `name`, and return lines to print."""
    data = settings.data
    source = open_source(name, locate(data.path), data.classes)
    split = prepare(source, name, data, settings.seed, train_out, clean_out)
    sizes = {"train": len(split.train), **Counter(split.test_splits.tolist())}
    return [f"{name}: " + ", ".join(f"{count} {part}" for part, count in sizes.items())]


def locate_outliers(value: str) -> Path | None:
    """Return the path in `defences.outliers`, or None if it is empty or names a data set to download."""
    return None if value in DOWNLOADS else locate(value)
