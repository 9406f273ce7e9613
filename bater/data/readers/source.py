"""What every reader returns: labels at once, pictures one by one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from bater.data.decode import Picture

_TRAIN_NAMES = ("train", "training")
_HELD_OUT_NAMES = ("val", "valid", "validation", "dev", "test", "testing", "t10k")


@dataclass(frozen=True)
class Part:
    """Images that the user keeps together. `pictures` yields a name for messages with each one."""

    held_out: bool
    labels: list[str]
    pictures: Callable[[], Iterator[tuple[str, Picture]]]


@dataclass(frozen=True)
class Source:
    classes: list[str]
    parts: list[Part]


def is_split_name(name: str) -> bool:
    return name.lower() in _TRAIN_NAMES + _HELD_OUT_NAMES


def is_held_out(name: str) -> bool:
    return name.lower() in _HELD_OUT_NAMES


def numbered(name: object, pictures: Iterable[Picture]) -> Iterator[tuple[str, Picture]]:
    return ((f"{name}#{row}", picture) for row, picture in enumerate(pictures))


def numbered_classes(parts: Iterable[Part]) -> list[str]:
    """The labels in use: in numeric order if they are all numbers."""
    names = sorted({label for part in parts for label in part.labels})
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names
