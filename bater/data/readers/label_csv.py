"""A reader for a CSV file that gives each photo in a folder its label."""

import re
import unicodedata
from collections import defaultdict
from io import StringIO
from pathlib import Path, PurePosixPath

import pandas as pd

from bater.core.errors import InputError, listing

_SEPARATORS = (",", ";", "\t", r"\s+")
# Headers, in lower case and with only their letters. Of several label columns, the earliest here is used.
_FILE_HEADERS = ("file", "filename", "filepath", "path", "image", "imageid", "imagename", "imagepath", "id")
_LABEL_HEADERS = ("label", "labels", "truelabel", "class", "classid", "classname", "target", "category")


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
        """Return, for each cell of a column, the indices of the photos that it may name."""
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
    """Return the path, and the path without each leading folder in turn, in lower case and with slashes."""
    steps = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    steps = [step for step in steps if step not in ("", ".")] or [""]
    return ["/".join(steps[start:]) for start in range(len(steps))]


def read_labels(path: Path, root: Path, listed: list[Path]) -> tuple[list[str], list[str]]:
    """Return the label of each photo `listed` below `root`, and the names in the CSV that fit no photo."""
    names = _Names(root, listed)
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
    first = next(row for row, places in enumerate(photos) if places)
    absent = [
        name
        for row, (name, cell, places) in enumerate(zip(table[files], cells, photos, strict=True))
        if name and cell and not places and (row > first or _is_file_name(name, names))
    ]
    return [each.pop() for each in labels.values()], absent


def _is_file_name(cell: str, names: _Names) -> bool:
    """Return whether a cell above the first photo's row names a file, and is not a title or a header."""
    return cell.lower().endswith(names.suffixes) or re.fullmatch(r"\S*\d\S*", cell) is not None


def _file_column(path: Path, names: _Names) -> tuple[pd.DataFrame, int, list[list[int]]]:
    """Parse the CSV, and return its table, the column that names files, and the photos that each row fits."""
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
    """Parse a CSV into numbered columns of text. A title, a header and empty cells are kept."""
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
    """Return the columns' names, from the row above the first photo that has the most known header names."""
    first = next(row for row, places in enumerate(photos) if places)
    rows = [[re.sub("[^a-z]", "", cell.lower()) for cell in row] for row in table.iloc[:first].to_numpy()]
    known = {*_FILE_HEADERS, *_LABEL_HEADERS}
    rows = [row for row in rows if known.intersection(row)]
    return dict(enumerate(max(rows, key=lambda row: len(known.intersection(row)), default=[])))


def _label_column(path: Path, table: pd.DataFrame, files: int, photos: list[list[int]]) -> int:
    """Return the column of labels: the one with a known header, or else the only other one in use."""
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
