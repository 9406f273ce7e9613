"""What every reader returns: labels at once, pictures one by one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.data.decode import Picture

_TRAIN_NAMES = ("train", "training")
_HELD_OUT_NAMES = ("val", "valid", "validation", "dev", "test", "testing", "t10k")


@dataclass(frozen=True)
class Part:
    """A group of images that the user keeps together, such as one file or one class folder.

    `labels` holds each image's class name. `pictures()` yields each image, after a name for it in messages.
    """

    held_out: bool
    labels: list[str]
    pictures: Callable[[], Iterator[tuple[str, Picture]]]


@dataclass(frozen=True)
class Source:
    """A data set as a reader found it: its class names in label order, and its images in parts."""

    classes: list[str]
    parts: list[Part]


@dataclass(frozen=True)
class Reader:
    """A layout of data sets, which `description` names in messages.

    `claims(file)` tells by a file's name whether it belongs to the layout. `read(files, root)` gets the
    claimed files in the folder `root`, and raises an InputError for a bad one. With `single_file`,
    data.path may also be one such file.
    """

    description: str
    claims: Callable[[Path], bool]
    read: Callable[[list[Path], Path], Source]
    single_file: bool = False


def common_folder(files: list[Path]) -> Path:
    """The one folder that holds all the files. Files in several folders raise an InputError."""
    folders = sorted({file.parent for file in files})
    if len(folders) > 1:
        raise InputError(f"data.path holds several data sets: {listing(folders)}. Set it to one of them.")
    return folders[0]


def is_split_name(name: str) -> bool:
    return name.lower() in _TRAIN_NAMES + _HELD_OUT_NAMES


def is_held_out(name: str) -> bool:
    """Whether a file or folder with this name, such as "test" or "val", holds images not to train on."""
    return name.lower() in _HELD_OUT_NAMES


def numbered(name: object, pictures: Iterable[Picture]) -> Iterator[tuple[str, Picture]]:
    """Pair each picture with a name for messages, of the form <name>#<row>."""
    return ((f"{name}#{row}", picture) for row, picture in enumerate(pictures))


def numbered_classes(parts: Iterable[Part]) -> list[str]:
    """The distinct labels of the parts, sorted: in numeric order if they are all numbers."""
    names = sorted({label for part in parts for label in part.labels})
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names
