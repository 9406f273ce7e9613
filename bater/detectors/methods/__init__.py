"""The detectors, one a file. The file's name is the value of `detector.name`, and it defines `METHOD`."""

from bater.core.registry import Registry
from bater.detectors.method import Method

_METHODS = Registry(__name__, "METHOD")


def method_names() -> list[str]:
    return _METHODS.names()


def method_named(name: str, key: str = "detector.name") -> type[Method]:
    """The class of the method with this name. An unknown one raises an InputError about `key`."""
    return _METHODS.load(name, key)
