"""Decode the images, and deal them to the train, calibration, fit and evaluation splits."""

from collections import Counter
from importlib import import_module

from bater.core.text import set_up_console
from bater.data.prepare import prepare as prepare_source
from bater.data.readers.layouts import open_source
from bater.data.readers.named import BUILT_IN
from bater.settings import Settings
from stages import paths
from stages.inputs import locate
from stages.runner import run


def prepare(settings: Settings) -> None:
    data = settings.data
    path = locate(data.path)
    # Setting data.path alone must not label the user's images as the built-in digits.
    name = "custom" if path is not None and data.name == BUILT_IN else data.name
    if settings.served.enabled:
        # By name, so that no other run's fingerprint takes in the networks' code.
        import_module("stages.prepare_served").prepare_served(settings, name, path)
        return
    source = open_source(name, path, data.classes)
    split = prepare_source(source, name, data, settings.seed, paths.images("train"), paths.images("clean"))
    sizes = {"train": len(split.train), **Counter(split.test_splits.tolist())}
    print(f"{name}: " + ", ".join(f"{count} {part}" for part, count in sizes.items()))


if __name__ == "__main__":
    set_up_console()
    run(prepare)
