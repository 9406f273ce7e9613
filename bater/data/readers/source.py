"""`Source`, which every reader returns: a data set with its labels in memory and its pictures on demand."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.runtime.decode import Picture


@dataclass(frozen=True)
class Part:
    """A group of images that the user keeps together, such as one file or one class folder.

    `labels` holds each image's class name. `pictures()` yields each image, after a name for it in messages.
    `split` is the user's name for the split that the images belong to, if they gave one.
    """

    held_out: bool
    labels: list[str]
    pictures: Callable[[], Iterator[tuple[str, Picture]]]
    split: str = ""


@dataclass(frozen=True)
class Source:
    """A data set as a reader found it: its class names in label order, and its images in parts.

    `labels_file` is the CSV that the labels are from, if any. `notes` are lines for the console.
    """

    classes: list[str]
    parts: list[Part]
    labels_file: Path | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return sum(len(part.labels) for part in self.parts)

    def pictures(self) -> Iterator[tuple[str, Picture]]:
        """Yield the name and the picture of every image. An image's position is its index in this order."""
        return (picture for part in self.parts for picture in part.pictures())

    def pictures_at(self, positions: Collection[int]) -> Iterator[tuple[int, str, Picture]]:
        """Yield the position, the name and the picture of the images at `positions`, in rising order."""
        leading = enumerate(islice(self.pictures(), max(positions, default=-1) + 1))
        return ((position, name, picture) for position, (name, picture) in leading if position in positions)


@dataclass(frozen=True)
class Reader:
    """The reader of one layout of data sets, which `description` names in messages.

    `claims(file)` tells by a file's name whether it belongs to the layout. `read(files, root)` gets the
    claimed files in the folder `root`, and raises an InputError for a bad one. With `single_file`,
    data.path may also be one such file.
    """

    description: str
    claims: Callable[[Path], bool]
    read: Callable[[list[Path], Path], Source]
    single_file: bool = False


def common_folder(files: list[Path]) -> Path:
    """Return the one folder that holds all the files, or raise an InputError if they lie in several."""
    folders = sorted({file.parent for file in files})
    if len(folders) > 1:
        raise InputError(f"data.path holds several data sets: {listing(folders)}. Set it to one of them.")
    return folders[0]


def numbered(name: object, pictures: Iterable[Picture]) -> Iterator[tuple[str, Picture]]:
    """Pair each picture with a name for messages, of the form <name>#<row>."""
    return ((f"{name}#{row}", picture) for row, picture in enumerate(pictures))


def numbered_classes(parts: Iterable[Part]) -> list[str]:
    """Return the distinct labels of the parts, sorted: in numeric order if they are all numbers."""
    names = sorted({label for part in parts for label in part.labels})
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names
