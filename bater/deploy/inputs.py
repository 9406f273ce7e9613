"""The inputs of a scan: the files under the paths that the user names, and the pictures in each file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from bater.core.errors import InputError, listing
from bater.core.text import printable
from bater.data.files import is_system_entry, is_text, walk
from bater.deploy.results import is_results_csv
from bater.runtime.decode import Picture
from bater.runtime.formats import holds_image

# A picture's source, and the picture or why there is none. An array is C x H x W, from an image table.
Found = tuple[str, Picture]


def find_files(paths: Sequence[Path], skipped: list[Path] | None = None) -> Iterator[Path]:
    """Yield the files to scan: each named file, and the files in each named folder.

    Notes, system files and earlier results in a folder go to `skipped`. No name keeps an image from the scan.
    """
    for path in paths:
        if not _holds(path.is_dir):
            yield path
            continue
        for file in walk(path, everything=True):
            if not _is_skipped(file, path):
                yield file
            elif skipped is not None:
                skipped.append(file)


def _is_skipped(file: Path, top: Path) -> bool:
    """Return whether a file in the folder `top` is a note, a system file or a result, and holds no image."""
    below = [file, *file.parents][: len(file.parts) - len(top.parts)]
    system = _holds(lambda: any(map(is_system_entry, below)))
    if _is_table(file):
        # A table that is still being written has no footer.
        return _parquet().is_results_table(file) or (system and not _parquet().count_rows(file))
    if not (system or is_text(file)):
        return False
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                return not holds_image(content)
    # A broken link or a folder that cannot be listed is reported, unless it is the system's.
    return system


def describe_skipped(skipped: Sequence[Path]) -> str:
    """Return a line that counts the skipped files, and names the first few."""
    return printable(f"Files that hold no image were skipped ({len(skipped):,}): {listing(skipped, 3)}.")


def _holds(test: Callable[[], bool]) -> bool:
    """Return the result of a test on a path, or False if the test raises an OSError.

    An inaccessible path must not end the scan: the image reader reports it in a row of its own.
    """
    try:
        return test()
    except OSError:
        return False


def count_pictures(paths: Sequence[Path], skipped: list[Path] | None = None) -> int:
    """Count the rows that a scan will give, without decoding any. Raise an InputError if there are none."""
    rows = (_parquet().count_rows(file) if _is_table(file) else None for file in find_files(paths, skipped))
    if not (count := sum(1 if each is None else each for each in rows)):
        raise InputError(f"No images were found in {listing(paths)}.")
    return count


def _parquet() -> Any:
    return import_module("bater.deploy.parquet")  # late, since Arrow may not be installed


def is_results(path: Path) -> bool:
    """Return whether an earlier scan wrote this file, as CSV or as Parquet."""
    return _parquet().is_results_table(path) if _is_table(path) else is_results_csv(path)


def starts_with(file: Path, signature: bytes) -> bool:
    """Return whether the path is a readable, regular file whose first bytes are `signature`."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                return content.read(len(signature)) == signature
    return False


def _is_table(file: Path) -> bool:
    # Anything unreadable goes to the image reader, which says what is wrong with it.
    return starts_with(file, b"PAR1")


def pictures(file: Path) -> Iterator[Found]:
    """Yield the name and the picture of an image file or of each row of a table. An error may stand in."""
    if not _is_table(file):
        yield str(file), file.absolute()  # a cluster's worker has another working folder
        return
    row = 0
    try:
        for picture in _parquet().table_pictures(file):
            yield f"{file}#{row}", picture
            row += 1
    except Exception as error:  # Arrow raises many kinds on damaged files
        rest = f"rows from {row} on were not scanned: " if row else ""
        yield str(file), InputError(f"{rest}{error}")
