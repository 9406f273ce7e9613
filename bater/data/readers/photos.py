"""A reader for a trained model's photos: a folder with no labels or a CSV of labels, or any other layout."""

from functools import partial
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.data.files import entries, is_text, walk
from bater.data.readers.folders import holds_images
from bater.data.readers.label_csv import read_labels
from bater.data.readers.layouts import read_path
from bater.data.readers.source import Part, Source, numbered_classes
from bater.data.readers.split_names import are_splits, is_held_out, split_in


def find_labels_file(path: Path) -> Path | None:
    """Return the file labels.csv at the top of the folder, in any letter case, or None."""
    content = entries(path) if path.is_dir() else []
    return next((file for file in content if file.name.lower() == "labels.csv" and file.is_file()), None)


def read_photos(path: Path, labels_file: Path | None) -> Source:
    """List the photos at the path. Where they have no labels, there are no classes and each label is ""."""
    if not path.exists():
        raise InputError(f"data.path is {path}, which does not exist. Set it to a folder of photos.")
    if not path.is_dir():
        if labels_file is not None:
            raise InputError(f"The labels in {labels_file} need a folder of photos, and {path} is a file.")
        return read_path(path)
    try:
        entries(path)
    except OSError as error:
        raise InputError(f"data.path cannot be read: {error}") from None
    photos = [file for file in walk(path) if not is_text(file)]
    if labels_file is not None:
        photos = [file for file in photos if file.name != labels_file.name]
    if not holds_images(path):  # a licence or a script beside the folders is no photo
        photos = [file for file in photos if file.parent != path] or photos
    if not photos:
        raise InputError(f"data.path is {path}, which holds no photos.")

    top = next(folder for folder in photos[0].parents if all(folder in file.parents for file in photos))
    below = [file.relative_to(top).parts[0] for file in photos]
    names = set(below)
    in_splits = are_splits(names) and all((top / name).is_dir() for name in names)
    splits = below if in_splits else [""] * len(photos)
    if labels_file is not None:
        labels, absent = read_labels(labels_file, path, photos)
        parts = _parts(photos, splits, labels)
        note = f"warning: {len(absent):,} rows of {labels_file.name} name no photo: {listing(absent, 3)}."
        return Source(numbered_classes(parts), parts, labels_file, (note,) if absent else ())
    if holds_images(top) or (in_splits and any(holds_images(top / name) for name in names)):
        return Source([], _parts(photos, splits, [""] * len(photos)))
    # Folders such as 2023/ and 2024/ need no second reading: if they are no classes, the model labels.
    return read_path(path, () if any(map(split_in, names)) or _above_splits(top, photos) else names)


def _above_splits(top: Path, photos: list[Path]) -> bool:
    return are_splits({photo.relative_to(top).parts[1] for photo in photos if photo.parent != top})


def _parts(photos: list[Path], splits: list[str], labels: list[str]) -> list[Part]:
    parts = []
    for split in sorted(set(splits), key=lambda name: (is_held_out(name), name)):
        places = [place for place, each in enumerate(splits) if each == split]
        files = [photos[place] for place in places]
        pictures = partial(zip, [str(file) for file in files], files)
        parts.append(Part(is_held_out(split), [labels[place] for place in places], pictures, split))
    return parts
