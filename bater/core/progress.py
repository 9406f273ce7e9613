"""Progress bars on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

Piece = TypeVar("Piece", bound=Sized)


def progress_bar(description: str, total: int | None, unit: str = "image", hidden: bool = False) -> tqdm:
    """Return a tqdm progress bar, which redraws rarely when standard error is not a terminal."""
    # A log file keeps every redraw, so it gets few.
    interval = 0.2 if sys.stderr.isatty() else 15.0
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=60,
        miniters=1,
        disable=hidden,
    )


def counted(pieces: Iterable[Piece], description: str, total: int) -> Iterator[Piece]:
    """Yield the pieces unchanged, while a progress bar counts the images in them."""
    with progress_bar(description, total, hidden=not total) as bar:
        for piece in pieces:
            bar.update(len(piece))
            yield piece
