"""Reading a CSV file as people save it, and finding the named columns in its lines or a sheet's rows."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from itertools import islice

import numpy as np

from bater.audit.table.cells import Cells, fold, position, quote, require_few_rows
from bater.audit.table.totals import summary_label, summary_notes
from bater.core.errors import InputError

MOST_TITLE_LINES = 100

# A row's place in the file, and its fields.
Record = tuple[int, list[str]]
_SEPARATORS = ",;\t|"


def header_likeness(record: Record, names: Sequence[str]) -> tuple[int, int, int]:
    """Rank a row as a candidate for the header. The key's first entry counts the names that it holds.

    The key is largest for the first row with the most of the names.
    """
    line, fields = record
    found = len(set(map(fold, names)) & set(map(fold, fields)))
    return found, 0 if found else sum(map(bool, fields)), -line


def cells_under(header: Record, records: Iterable[Record], names: Sequence[str], unit: str) -> Cells:
    """Collect the named columns of the records. `unit` is the word for a record in messages: line or row."""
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


def read_delimited(text: str, names: Sequence[str]) -> Cells:
    """Read the named columns of CSV text, and find its separator and its header line."""
    separator, header = _find_header(text, names)
    return replace(cells_under(header, _body(text, separator, header), names, "line"), separator=separator)


def _body(text: str, separator: str, header: Record) -> Iterator[Record]:
    """Yield the records below the header, and raise an InputError at one of another width."""
    header_line, titles = header
    width = max(place for place, name in enumerate(titles, 1) if name.strip())
    for line, fields in _records(text, separator):
        if line <= header_line:
            continue
        if len(fields) < width or any(map(str.strip, fields[len(titles) :])):
            raise InputError(_other_width(line, fields, len(titles), separator))
        yield line, fields


def _records(text: str, separator: str) -> Iterator[Record]:
    """Yield each record that is not blank, with the line that it starts on. A quoted cell may span lines."""
    reader = csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            if any(map(str.strip, fields)):
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} is not valid CSV ({error}). Look for a stray quote there. "
            "Columns must be split by commas, semicolons, tabs or bars, and not by spaces."
        ) from None


def _find_header(text: str, names: Sequence[str]) -> tuple[str, Record]:
    """Return the separator and the header, which is the first line with the most of the wanted names.

    A line that lacks some is returned too, so that the error message can say which.
    """
    top = "".join(islice(StringIO(text, newline=""), MOST_TITLE_LINES))
    candidates = []
    for separator in _SEPARATORS:
        with suppress(InputError):  # quotes do not parse with the wrong separator
            for record in _records(top, separator):
                candidates.append((separator, record))
    if not candidates:
        next(_records(text, _SEPARATORS[0]), None)  # names a broken first line
        raise InputError(f"The file is empty, or has no header in its first {MOST_TITLE_LINES} lines.")
    return max(candidates, key=lambda candidate: header_likeness(candidate[1], names))


def _other_width(line: int, fields: list[str], width: int, separator: str) -> str:
    if len(fields) < width:
        advice = "Complete it, or remove it if it is a note."
    else:
        advice = f"A cell that holds {separator!r}, such as a decimal comma, must be in quotes."
    start = quote(separator.join(fields))
    return f"The header has {width} cells, but line {line} has {len(fields)}: {start}. {advice}"
