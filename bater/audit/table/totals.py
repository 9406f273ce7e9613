"""Finding rows that total the others. Read as data, they would be the most influential of all."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from bater.audit.table.cells import Cells, fold
from bater.core.errors import InputError, listing

_LABEL = re.compile(r"((grand |sub-? ?)?totals?|sum|mean|average|median):?")
_WORD = re.compile(r"[^\W\d]{3}")
_FEWEST_TO_TOTAL = 5


def summary_label(fields: Sequence[str]) -> str | None:
    """Return the row's first cell that holds a word, if that is a label such as "total" or "mean"."""
    first = fold(next(filter(_WORD.search, fields), ""))
    return first if _LABEL.fullmatch(first) else None


def summary_notes(labels: Mapping[int, str], lines: Sequence[int], unit: str) -> tuple[str, ...]:
    """Refuse a row that is labelled as a total, or as a mean at either end, and return a note on others.

    `labels` is keyed by line. A label that recurs may be a category, such as "average", and is not refused.
    """
    counts = Counter(labels.values())
    for line, label in reversed([*labels.items()]):
        alone = counts[label] == 1 and (line in (lines[0], lines[-1]) or "total" in label)
        if alone or label.startswith(("sub", "grand")):
            raise InputError(
                f"{unit.title()} {line} is labelled as a total or a mean, not as data. Remove it."
            )
    if not labels:
        return ()
    places = f"{unit}{'s' * (len(labels) > 1)} {listing(labels)}"
    return (f"Labelled as a total or a mean, but read as data: {places}.",)


def refuse_total(cells: Cells, numbers: dict[str, np.ndarray]) -> None:
    """Raise `InputError` if the last row is the sum of the others in each of two or more numeric columns."""

    def ends_in_total(values: np.ndarray) -> bool:
        rest, last = values[:-1], values[-1]
        return bool(np.count_nonzero(rest) >= _FEWEST_TO_TOTAL and abs(last - rest.sum()) < 1e-6 * abs(last))

    if len(numbers) > 1 and all(map(ends_in_total, numbers.values())):
        raise InputError(
            f"The last row, {cells.unit} {cells.lines[-1]}, is the sum of the others. Remove it."
        )
