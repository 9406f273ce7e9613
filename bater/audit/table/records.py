"""From the rows of a CSV file or a sheet to cells. The header is the first row with the wanted names."""

from collections.abc import Iterable, Sequence

import numpy as np

from bater.audit.table.cells import Cells, folded, position, require_few_rows
from bater.audit.table.totals import summary_label, summary_notes

MOST_TITLE_LINES = 100

# A row's place in the file, and its fields.
Record = tuple[int, list[str]]


def header_likeness(record: Record, names: Sequence[str]) -> tuple[int, int, int]:
    """A key that is largest for the first row with the most of the names. It starts with their number."""
    line, fields = record
    found = len(set(map(folded, names)) & set(map(folded, fields)))
    return found, 0 if found else sum(map(bool, fields)), -line


def cells_under(header: Record, records: Iterable[Record], names: Sequence[str], unit: str) -> Cells:
    """The named columns of the records. `unit` is the word for a record in messages: line or row."""
    places = [position(name, header[1], f"{unit.title()} {header[0]}") for name in names]
    lines, rows, labels = [], [], {}
    for line, fields in records:
        if label := summary_label(fields):
            labels[line] = label
        lines.append(line)
        rows.append([fields[place].strip() for place in places])
        require_few_rows(len(rows))
    values = np.array(rows, object).reshape(-1, len(names))
    above = (f"The header is {unit} {header[0]}. Nothing above it is read.",) if header[0] > 1 else ()
    notes = above + summary_notes(labels, lines, unit)
    return Cells(dict(zip(names, values.T, strict=True)), np.array(lines), unit, notes=notes)
