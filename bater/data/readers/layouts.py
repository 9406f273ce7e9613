"""Telling from a path which reader it needs."""

from dataclasses import replace
from pathlib import Path

from bater.core.errors import InputError, did_you_mean, listing
from bater.data.files import entries
from bater.data.readers import named
from bater.data.readers.cifar import META_FILE, read_cifar
from bater.data.readers.folders import read_folders
from bater.data.readers.huggingface import is_parquet, read_parquet
from bater.data.readers.idx import is_idx, read_idx
from bater.data.readers.npz import is_npz, read_npz
from bater.data.readers.source import Source

_LAYOUTS = "class folders of images, Hugging Face Parquet, .npz, IDX files, or torchvision's CIFAR-10 folder"


def require_available(name: str, path: Path | None) -> None:
    """The part of `open_source` that takes no time."""
    if path is not None and not path.exists():
        raise InputError(f"data.path is {path}, which does not exist. Set it to {_LAYOUTS}.")
    known = [named.BUILT_IN, *named.DOWNLOADS]
    if path is None and name not in known:
        raise InputError(
            f"data.path is empty, and bater cannot fetch {name!r}, only {listing(known)}."
            f"{did_you_mean(name, known)} Set data.path to your copy: {_LAYOUTS}."
        )


def open_source(name: str, path: Path | None) -> Source:
    """The data at `path`, or with no path the set called `name`. Never anything else."""
    require_available(name, path)
    if name in named.DOWNLOADS:
        if path is None or (path.is_dir() and not entries(path)):
            path = named.download(name)
        return _with_names(read_path(path), named.DOWNLOADS[name].classes)
    return named.read_built_in() if path is None else read_path(path)


def _with_names(source: Source, names: list[str]) -> Source:
    """IDX files number their classes without naming them."""
    name_of = {str(number): name for number, name in enumerate(names)}
    if not set(source.classes) <= set(name_of):
        return source
    parts = [replace(part, labels=[name_of[label] for label in part.labels]) for part in source.parts]
    return Source([name_of[label] for label in source.classes], parts)


def read_path(path: Path) -> Source:
    try:
        source = _read_layout(path)
    except OSError as error:
        raise InputError(f"data.path cannot be read: {error}") from None
    # Training images first, so that an image's position does not depend on the layout.
    return replace(source, parts=sorted(source.parts, key=lambda part: part.held_out))


def _read_layout(path: Path) -> Source:
    if path.is_file():
        if is_parquet(path):
            return read_parquet([path], path.parent)
        if is_npz(path):
            return read_npz([path])
        raise InputError(f"data.path is the file {path}. It takes {_LAYOUTS}. Unpack an archive first.")
    files = _files_near_top(path)
    if cifar := [file for file in files if file.name == META_FILE]:
        return read_cifar(_one_folder(cifar))
    if idx := [file for file in files if is_idx(file)]:
        _one_folder(idx)
        return read_idx(idx)
    if tables := [file for file in files if is_parquet(file)]:
        return read_parquet(tables, path)
    if archives := [file for file in files if is_npz(file)]:
        return read_npz(archives)
    source = read_folders(path)
    if not any(part.labels for part in source.parts):
        raise InputError(f"data.path is {path}, which holds no images. It takes {_LAYOUTS}.")
    return source


def _files_near_top(folder: Path, depth: int = 2) -> list[Path]:
    """Downloads nest their files a little, as in MNIST/raw/ and data/train/."""
    files = []
    for path in entries(folder):
        if is_idx(path) or is_parquet(path) or is_npz(path) or path.name == META_FILE:
            files += _files_near_top(path, depth - 1) if path.is_dir() else [path]
        elif depth > 0 and path.is_dir():
            files += _files_near_top(path, depth - 1)
    return files


def _one_folder(files: list[Path]) -> Path:
    folders = sorted({file.parent for file in files})
    if len(folders) > 1:
        raise InputError(f"data.path holds several data sets: {listing(folders)}. Set it to one of them.")
    return folders[0]
