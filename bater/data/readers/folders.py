"""One folder of images a class, with or without train, val and test folders above."""

from functools import partial
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.data.files import entries, is_text, walk
from bater.data.readers.source import Part, Source, is_held_out, is_split_name

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm", ".avif"}


def read_folders(root: Path) -> Source:
    folders = _subfolders(root)
    splits = [folder for folder in folders if is_split_name(folder.name)]
    if len(folders) == 1 and not splits and _holds_classes(folders[0]):
        return read_folders(folders[0])  # an archive unpacks into a folder of its own
    if any(_holds_classes(split) for split in splits) or splits == folders:
        if others := [folder.name for folder in folders if folder not in splits]:
            raise InputError(
                f"{root} holds {listing(others)} beside {listing(split.name for split in splits)}. "
                "Keep either split folders or class folders there, not both."
            )
        by_split = [(is_held_out(split.name), _subfolders(split)) for split in splits]
    else:
        # Among class folders, `train` is a vehicle.
        by_split = [(False, folders)]
    # Sorted as text, as torchvision's ImageFolder does, so that the user's network keeps its label order.
    classes = sorted({folder.name for _, class_folders in by_split for folder in class_folders})
    return Source(classes, [folder_part(folder, held_out) for held_out, each in by_split for folder in each])


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES and path.is_file()


def holds_images(path: Path) -> bool:
    """Whether the path is a folder with images directly in it, outside any subfolder."""
    return path.is_dir() and any(map(_is_image, entries(path)))


def _holds_classes(folder: Path) -> bool:
    return not holds_images(folder) and any(path.is_dir() for path in entries(folder))


def _subfolders(folder: Path) -> list[Path]:
    content = entries(folder)
    if loose := [path.name for path in content if _is_image(path)]:
        raise InputError(
            f"{folder} holds images that are in no class folder: {listing(loose, 3)}. "
            "Put each image in a folder named after its class. To guard a model that you already serve, no "
            "labels are needed: use `bater init --model`."
        )
    return [path for path in content if path.is_dir()]


def folder_part(folder: Path, held_out: bool) -> Part:
    """Every file below a class's folder, except text files, labelled with the folder's name."""
    files = [path for path in walk(folder) if not is_text(path)]
    return Part(held_out, [folder.name] * len(files), partial(zip, [str(path) for path in files], files))
