"""A reader for one folder of images a class, with or without train, val and test folders above or below."""

from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.data.files import entries, is_text, walk
from bater.data.readers.source import Part, Source
from bater.data.readers.split_names import are_splits, is_held_out, is_split_name, split_in
from bater.runtime.formats import SUFFIXES

_NAME_THE_CLASSES = "list them in data.classes (`bater init --preset NAME` writes a params.yaml to edit)"


def read_folders(root: Path, known_classes: Collection[str] = ()) -> Source:
    """Read a data set of class folders. `known_classes` settles a layout that could be read in two ways."""
    folders = _subfolders(root)
    names = [folder.name for folder in folders]
    if len(folders) == 1 and not is_split_name(names[0]) and _holds_classes(folders[0]):
        return read_folders(folders[0], known_classes)  # an archive unpacks into a folder of its own
    if known_classes and set(known_classes) <= set(names):
        found = [("", folder.name, folder) for folder in folders]
    elif are_splits(names):
        found = _below_splits(folders)
    elif folders and all(map(_holds_splits, folders)):
        found = [(split.name, folder.name, split) for folder in folders for split in _subfolders(folder)]
    else:
        _require_one_reading(root, folders)
        found = [("", folder.name, folder) for folder in folders]
    # Sorted as text, as torchvision's ImageFolder does, so that the user's network keeps its label order.
    classes = sorted({label for _, label, _ in found})
    return Source(
        classes, [_part(folder, is_held_out(split), label, split) for split, label, folder in found]
    )


def _below_splits(splits: list[Path]) -> list[tuple[str, str, Path]]:
    """Return the split's name, the class's name and the path of each class folder in the split folders."""
    inner = {split: _inner_folder(split) for split in splits}
    sorted_splits = [split for split in splits if not holds_images(inner[split])]
    if sorted_splits and (flat := [split for split in splits if split not in sorted_splits]):
        loose = [path.name for path in entries(inner[flat[0]]) if is_image(path)]
        raise InputError(
            f"{inner[flat[0]]} holds images that are in no class folder: {listing(loose, 3)}. Their classes "
            "are unknown, as in ImageNet's flat val folder. Sort them into class folders, or set data.path "
            f"to {sorted_splits[0]}, of which data.holdout is then held out."
        )
    return [(split.name, folder.name, folder) for split in splits for folder in _subfolders(inner[split])]


def _inner_folder(split: Path) -> Path:
    """Return the folder with a split's classes: its own, or a wrapper such as train/train/ or val/images/."""
    inner = [path for path in entries(split) if path.is_dir()]
    wraps = len(inner) == 1 and inner[0].name.lower() in (split.name.lower(), "images", "data")
    return inner[0] if wraps and not holds_images(split) else split


def _require_one_reading(root: Path, folders: list[Path]) -> None:
    """Raise an InputError if the folders could be either classes or splits."""
    nested = list(filter(_holds_classes, folders))
    # Among class folders, a `train` that holds images is a vehicle.
    if splits := [folder.name for folder in nested if split_in(folder.name)]:
        others = [folder.name for folder in folders if folder.name not in splits]
        raise InputError(
            f"{root} holds {listing(others) + ' beside ' if others else ''}{listing(splits)}. If these are "
            f"splits, call each train, val or test, and move any other out. If they are classes, "
            f"{_NAME_THE_CLASSES}."
        )
    below = Counter(path.name for folder in nested for path in entries(folder) if path.is_dir())
    shared = [name for name, count in below.items() if count > 1]
    if len(shared) > 1 and 2 * len(nested) > len(folders):
        raise InputError(
            f"The classes in {root} may be {listing(folder.name for folder in folders)}, or the folders in "
            f"those: {listing(shared)}. For the first, {_NAME_THE_CLASSES}. For the second, call the outer "
            "folders train, val or test, or set data.path to one of them."
        )


def is_image(path: Path) -> bool:
    """Return whether the path is a file with the suffix of an image."""
    return path.suffix.lower() in SUFFIXES and path.is_file()


def holds_images(path: Path) -> bool:
    """Return whether the path is a folder with images directly in it, outside any subfolder."""
    return path.is_dir() and any(map(is_image, entries(path)))


def _holds_classes(folder: Path) -> bool:
    return not holds_images(folder) and any(path.is_dir() for path in entries(folder))


def _holds_splits(folder: Path) -> bool:
    return not holds_images(folder) and are_splits(path.name for path in entries(folder) if path.is_dir())


def _subfolders(folder: Path) -> list[Path]:
    content = entries(folder)
    if loose := [path.name for path in content if is_image(path)]:
        raise InputError(
            f"{folder} holds images that are in no class folder: {listing(loose, 3)}. "
            "Put each image in a folder named after its class. To guard a model that you already serve, no "
            "labels are needed: use `bater init --model`, without --harden."
        )
    return [path for path in content if path.is_dir()]


def folder_part(folder: Path, held_out: bool) -> Part:
    """Return all files below a folder, except text files, as a Part labelled with the folder's name."""
    return _part(folder, held_out, folder.name, "")


def _part(folder: Path, held_out: bool, label: str, split: str) -> Part:
    files = [path for path in walk(folder) if not is_text(path)]
    return Part(held_out, [label] * len(files), partial(zip, [str(path) for path in files], files), split)
