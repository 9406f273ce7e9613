"""The opening of a data set by its name or path, with the reader that its layout needs."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from bater.core.errors import InputError, did_you_mean, listing
from bater.data.files import entries, walk
from bater.data.readers import cifar, huggingface, idx, named, npz
from bater.data.readers.folders import is_image, read_folders
from bater.data.readers.source import Source

# The reader that claims a file reads the data set. If none does, it is read as class folders.
READERS = [cifar.READER, idx.READER, huggingface.READER, npz.READER]

_LAYOUTS = ", ".join(["class folders of images", *(reader.description for reader in READERS)])


def require_available(name: str, path: Path | None) -> None:
    """Raise an InputError unless the path exists, or bater can fetch the named data set. No data is read."""
    if path is not None and not path.exists():
        raise InputError(f"data.path is {path}, which does not exist. Set it to {_LAYOUTS}.")
    known = [named.BUILT_IN, *named.DOWNLOADS]
    if path is None and name not in known:
        raise InputError(
            f"data.path is empty, and bater cannot fetch {name!r}, only {listing(known)}."
            f"{did_you_mean(name, known)} Set data.path to your copy: {_LAYOUTS}."
        )


def open_source(name: str, path: Path | None, classes: Collection[str] = ()) -> Source:
    """Open the data at `path`, or with no path the data set called `name`. There is no fallback.

    `classes` are any that the user has named. They settle folders that could be read in two ways.
    """
    require_available(name, path)
    if name in named.DOWNLOADS:
        if path is None or (path.is_dir() and not entries(path)):
            path = named.download(name)
        return _with_names(read_path(path), named.DOWNLOADS[name].classes)
    return named.read_built_in() if path is None else read_path(path, classes)


def source_classes(name: str, path: Path | None, classes: Collection[str] = ()) -> list[str]:
    """Return the class names of the data that `open_source` would open. Nothing is downloaded."""
    require_available(name, path)
    if name in named.DOWNLOADS and (path is None or (path.is_dir() and not entries(path))):
        return named.DOWNLOADS[name].classes
    return named.DIGITS if path is None else open_source(name, path, classes).classes


def _with_names(source: Source, names: list[str]) -> Source:
    """Return the source with `names` for its classes if they are only numbered, as those of IDX files are."""
    name_of = {str(number): name for number, name in enumerate(names)}
    if not set(source.classes) <= set(name_of):
        return source
    parts = [replace(part, labels=[name_of[label] for label in part.labels]) for part in source.parts]
    return Source([name_of[label] for label in source.classes], parts)


def read_path(path: Path, classes: Collection[str] = ()) -> Source:
    """Read the data set at the path with the reader that its layout needs."""
    try:
        source = _read_layout(path, classes)
    except OSError as error:
        raise InputError(f"data.path cannot be read: {error}") from None
    # Training images first, so that an image's position does not depend on the layout.
    return replace(source, parts=sorted(source.parts, key=lambda part: part.held_out))


def _read_layout(path: Path, classes: Collection[str]) -> Source:
    if path.is_file():
        for reader in READERS:
            if reader.single_file and reader.claims(path):
                return reader.read([path], path.parent)
        raise InputError(f"data.path is the file {path}. It takes {_LAYOUTS}. Unpack an archive first.")
    files = _files_near_top(path)
    claims = {reader: claimed for reader in READERS if (claimed := list(filter(reader.claims, files)))}
    if claims:
        _require_one_layout(path, {reader.description: claimed for reader, claimed in claims.items()})
        reader, claimed = claims.popitem()
        return reader.read(claimed, path)
    source = read_folders(path, classes)
    if not any(part.labels for part in source.parts):
        raise InputError(f"data.path is {path}, which holds no images. It takes {_LAYOUTS}.")
    return source


def _require_one_layout(root: Path, claims: dict[str, list[Path]]) -> None:
    """Raise an InputError if a folder holds several layouts. `claims` has each reader's files."""
    folders: list[Path] = []
    for file in walk(root):
        if file.parent not in (root, *folders) and is_image(file):
            folders.append(file.parent)
        if len(folders) == 2:  # one folder of pictures may only illustrate a data set's README
            claims = {"class folders of images": folders, **claims}
            break
    if len(claims) > 1:
        found = (
            f"{name} ({listing((each.relative_to(root) for each in paths), 2)})"
            for name, paths in claims.items()
        )
        raise InputError(
            f"{root} holds {' and '.join(found)}, and either may be your data. Move the other out, or give "
            "the path of the one file or folder that you mean."
        )


def _files_near_top(folder: Path, depth: int = 2) -> list[Path]:
    """Return the files that any reader claims, down to `depth` folders, as in MNIST/raw/ or data/train/."""
    files = []
    for path in entries(folder):
        if any(reader.claims(path) for reader in READERS):
            files += _files_near_top(path, depth - 1) if path.is_dir() else [path]
        elif depth > 0 and path.is_dir():
            files += _files_near_top(path, depth - 1)
    return files
