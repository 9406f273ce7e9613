"""Finding the files that a list of paths stands for, and the pictures in each."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bater.core.errors import InputError, listing
from bater.core.tables import METADATA_KEY
from bater.data.decode import Picture
from bater.data.files import is_text, walk
from bater.data.readers.huggingface import is_parquet, open_parquet, parquet_pictures
from bater.data.store import ImageTable
from bater.deploy.results import is_results_table

# A picture's source, and the picture or why there is none. An array is C x H x W, from an image table.
Found = tuple[str, Picture]


def find_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yield the files to scan: each named file, and the files in each named folder.

    In a folder, text files and earlier results are skipped.
    """
    for path in paths:
        if not _holds(path.is_dir):
            yield path
            continue
        for file in walk(path):
            # A broken link or a folder that cannot be listed is reported, even if named like a text file.
            if not ((is_text(file) and _holds(file.is_file)) or is_results_table(file)):
                yield file


def _holds(test: Callable[[], bool]) -> bool:
    """The result of a test on a path, or False on OSError.

    An inaccessible path must not end the scan: the image reader reports it in a row of its own.
    """
    try:
        return test()
    except OSError:
        return False


def count_pictures(paths: Sequence[Path]) -> int:
    """How many rows a scan will give, without decoding anything. Raises InputError if there are none."""
    if not (count := sum(map(_count, find_files(paths)))):
        raise InputError(f"No images were found in {listing(paths)}.")
    return count


def _count(file: Path) -> int:
    try:
        return open_parquet(file).metadata.num_rows if _is_table(file) else 1
    except ValueError:
        return 1


def _is_table(file: Path) -> bool:
    # Anything but a regular file goes to the image reader, which says what is wrong with it.
    return is_parquet(file) and _holds(file.is_file)


def pictures(file: Path) -> Iterator[Found]:
    """Yield each picture in an image file or Parquet table, or the error that stopped it, with its source."""
    if not _is_table(file):
        yield str(file), file.absolute()  # a cluster's worker has another working folder
        return
    row = 0
    try:
        for picture in _table_pictures(file):
            yield f"{file}#{row}", picture
            row += 1
    except Exception as error:  # Arrow raises many kinds on damaged files
        rest = f"rows from {row} on were not scanned: " if row else ""
        yield str(file), InputError(f"{rest}{error}")


def _table_pictures(file: Path) -> Iterator[Picture]:
    if METADATA_KEY not in (open_parquet(file).schema_arrow.metadata or {}):
        yield from parquet_pictures(file)
        return
    table = ImageTable(file)
    for rows in table.groups(["pixels"]):
        yield from table.pixels(rows)
