"""A served model's photos: a folder with no labels, a folder with a CSV of labels, or any other layout."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path, PurePosixPath

import pandas as pd

from bater.core.errors import InputError, listing
from bater.data.files import entries, is_text, walk
from bater.data.readers.folders import holds_images
from bater.data.readers.layouts import read_path
from bater.data.readers.source import Part, Source, is_held_out, is_split_name, numbered_classes

_SEPARATORS = (",", ";", "\t", r"\s+")
# Headers, in lower case and with only their letters. Of several label columns, the earliest here is used.
_FILE_HEADERS = ("file", "filename", "filepath", "path", "image", "imageid", "imagename", "imagepath", "id")
_LABEL_HEADERS = ("label", "labels", "truelabel", "class", "classid", "classname", "target", "category")


@dataclass(frozen=True)
class LabelledPhotos(Source):
    """Photos whose labels were read from `labels_file`."""

    labels_file: Path


def find_labels_file(path: Path) -> Path | None:
    """The file labels.csv at the top of the folder, in any letter case, if there is one."""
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
    in_splits = all(map(is_split_name, below))
    held_out = [in_splits and is_held_out(name) for name in below]
    if labels_file is not None:
        parts = _parts(photos, held_out, _read_labels(labels_file, _Names(path, photos)))
        return LabelledPhotos(numbered_classes(parts), parts, labels_file)
    if holds_images(top) or (in_splits and any(holds_images(top / name) for name in set(below))):
        return Source([], _parts(photos, held_out, [""] * len(photos)))
    return read_path(path)


def _parts(photos: list[Path], held_out: list[bool], labels: list[str]) -> list[Part]:
    parts = []
    for wanted in sorted(set(held_out)):
        places = [place for place, each in enumerate(held_out) if each == wanted]
        files = [photos[place] for place in places]
        pictures = partial(zip, [str(file) for file in files], files)
        parts.append(Part(wanted, [labels[place] for place in places], pictures))
    return parts


class _Names:
    """The names by which a CSV may refer to the photos in a folder."""

    def __init__(self, root: Path, photos: list[Path]) -> None:
        self.relative = [photo.relative_to(root).as_posix() for photo in photos]
        self.exact = {name: [place] for place, name in enumerate(self.relative)}
        self.endings: dict[str, list[int]] = defaultdict(list)
        self.suffixes = tuple({photo.suffix.lower() for photo in photos} - {""})
        above = root.resolve().as_posix()
        for place, name in enumerate(self.relative):
            whole = f"{above}/{name}"
            for ending in {*_endings(whole), *_endings(whole.removesuffix(PurePosixPath(name).suffix))}:
                self.endings[ending].append(place)

    def photos(self, cells: list[str]) -> list[list[int]]:
        """For each cell of a column, the places of the photos that it fits."""
        endings = [_endings(cell) for cell in cells]
        found = [
            self.exact.get(cell.replace("\\", "/").removeprefix("./")) or self.endings.get(each[0], [])
            for cell, each in zip(cells, endings, strict=True)
        ]
        if any(found):
            return found
        # The paths may start from where the photos used to be.
        return [next(filter(None, map(self.endings.get, each)), []) for each in endings]


def _endings(path: str) -> list[str]:
    """The path, then the path without each leading folder in turn, in one spelling."""
    steps = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    steps = [step for step in steps if step not in ("", ".")] or [""]
    return ["/".join(steps[start:]) for start in range(len(steps))]


def _read_labels(path: Path, names: _Names) -> list[str]:
    """Each photo's label."""
    table, files, photos = _file_column(path, names)
    cells = table[_label_column(path, table, files, photos)]
    if several := [
        f"{name!r} ({listing((names.relative[place] for place in places), 2)})"
        for name, places in zip(table[files], photos, strict=True)
        if len(places) > 1
    ]:
        raise InputError(
            f"Some names in {path} fit several files: {listing(dict.fromkeys(several), 3)}. "
            "Give each file's path within the folder."
        )
    labels: dict[str, set[str]] = {name: set() for name in names.relative}
    for cell, places in zip(cells, photos, strict=True):
        if places and cell:
            # A column of whole numbers that has a gap is saved as 3.0.
            labels[names.relative[places[0]]].add(re.sub(r"^(\d+)[.,]0+$", r"\1", cell))
    if twice := [f"{name} ({listing(sorted(each))})" for name, each in labels.items() if len(each) > 1]:
        raise InputError(f"{path} gives some files different labels: {listing(twice, 3)}. Keep one for each.")
    if missing := [name for name, each in labels.items() if not each]:
        raise InputError(
            f"{path} has no label for {len(missing)} of the {len(labels)} photos: {listing(missing, 3)}. "
            "Add their labels, or take them out of the folder."
        )
    return [each.pop() for each in labels.values()]


def _file_column(path: Path, names: _Names) -> tuple[pd.DataFrame, int, list[list[int]]]:
    """The table, its column of file names, and the photos that each row fits."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"The labels file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    found, problem = [], ""
    for separator in _SEPARATORS:
        try:
            table = _table(text, separator)
        except ValueError as error:
            problem = problem or f" As a CSV it cannot be read: {str(error).strip()}."
            continue
        for column in range(table.shape[1]):
            cells = table[column].tolist()
            photos = names.photos(cells)
            if fitting := [cell for cell, places in zip(cells, photos, strict=True) if places]:
                # Row numbers and class numbers also fit photos that are called 1.jpg, 2.jpg and so on.
                rank = (
                    any(cell.lower().endswith(names.suffixes) for cell in fitting),
                    _header(table, photos).get(column) in _FILE_HEADERS,
                    len(set(fitting)),
                )
                found.append((rank, table, column, photos))
    if not found:
        raise InputError(
            f"{path} names none of the photos, such as {listing(names.relative[:2])}.{problem} "
            "It needs a row for each photo, with the columns 'file' and 'label'."
        )
    return max(found, key=lambda each: each[0])[1:]


def _table(text: str, separator: str) -> pd.DataFrame:
    """All cells as text, in numbered columns. A title, a header and empty cells stay in."""
    width = 1 + max(len(re.findall(separator, line)) for line in text.split("\n"))
    table = pd.read_csv(
        StringIO(text),
        sep=separator,
        names=range(width),
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
    )
    return table.map(str.strip)


def _header(table: pd.DataFrame, photos: list[list[int]]) -> dict[int, str]:
    """The columns' names, from the row above all photos that has most of the known ones."""
    first = next(row for row, places in enumerate(photos) if places)
    rows = [[re.sub("[^a-z]", "", cell.lower()) for cell in row] for row in table.iloc[:first].to_numpy()]
    known = {*_FILE_HEADERS, *_LABEL_HEADERS}
    rows = [row for row in rows if known.intersection(row)]
    return dict(enumerate(max(rows, key=lambda row: len(known.intersection(row)), default=[])))


def _label_column(path: Path, table: pd.DataFrame, files: int, photos: list[list[int]]) -> int:
    header = _header(table, photos)
    rows = table[[bool(places) for places in photos]]
    others = [column for column in range(table.shape[1]) if column != files]
    named = ([column for column in others if header.get(column) == name] for name in _LABEL_HEADERS)
    columns = next(filter(None, named), [column for column in others if any(rows[column])])
    if len(columns) != 1:
        example = listing(repr(cell) for cell in rows.iloc[0] if cell)
        raise InputError(
            f"{path} has {'several columns that may be' if columns else 'no column for'} the labels, in rows "
            f"such as {example}. Give it a header in which one column is called 'label'."
        )
    return columns[0]
