"""Progress on standard error."""

import sys

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str = "image") -> tqdm:
    # A log file keeps every redraw, so it gets few.
    interval = 0.2 if sys.stderr.isatty() else 15.0
    return tqdm(desc=description, total=total, unit=unit, mininterval=interval, maxinterval=60, miniters=1)
