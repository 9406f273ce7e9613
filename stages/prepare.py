"""Decode the images, and divide them among the train, calibration, fit and evaluation splits."""

from importlib import import_module

from bater.core.text import set_up_console
from bater.data.readers.named import BUILT_IN
from bater.settings import Settings
from bater.workflow import paths
from bater.workflow.loaders import image_loader
from stages.runner import quick_imports, run


def prepare(settings: Settings) -> None:
    data = settings.data
    # Setting data.path alone must not label the user's images as the built-in digits.
    name = "custom" if data.path.strip() and data.name == BUILT_IN else data.name
    with quick_imports():
        loader = import_module(image_loader(settings))
    print(*loader.prepare_images(settings, name, paths.images("train"), paths.images("clean")), sep="\n")


if __name__ == "__main__":
    set_up_console()
    run(prepare)
