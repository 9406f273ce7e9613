"""The command `bater audit`. It imports the library late, so that --help is quick."""

import csv
import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from bater.cli.scan import with_exit_codes
from bater.core.errors import InputError
from bater.core.outputs import require_results_file
from bater.core.storage import replacing, write_text
from bater.core.text import printable

_DECIMAL_MARKS = {"point": ".", "comma": ","}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    names: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "COL,COL"}
    pairs: dict[str, Any] = {"type": _condition, "action": "append", "default": []}
    add("table", type=Path, metavar="TABLE", help="a CSV, Parquet, Excel (.xlsx) or Stata (.dta) file")
    add("--outcome", required=True, type=str.strip, metavar="COL", help="the column to explain")
    add(
        "--predictors",
        **names,
        required=True,
        help='an intercept is added; a name with a comma goes in "quotes"',
    )
    add("--flip", required=True, metavar="COL", help="the coefficient whose sign is tested, or COL=LEVEL")
    add("--budget", required=True, type=int, metavar="N", help="the most deletions plus extra copies")
    add("--out", type=Path, metavar="FILE.json", help="also write the result here")
    add("--model", choices=["linear", "logistic"], default="linear", help="default: %(default)s")
    add(
        "--max-repeats",
        type=int,
        default=2,
        metavar="N",
        help="most copies of a row; 1 only deletes (default: 2)",
    )
    add("--protect", **pairs, metavar="COL=VALUE", help="rows to leave alone")
    add("--categorical", **names, default=[], help="categories whose names hold digits")
    add("--drop-missing", action="store_true", help="leave out rows with missing values, and list them")
    add("--missing", **pairs, metavar="COL=VALUE", help="a code for a missing value, as in income=-999")
    add("--not-missing", **pairs, metavar="COL=VALUE", help="a value that looks missing, as in country=NA")
    add("--baseline", **pairs, metavar="COL=LEVEL", help="what the other levels stand against")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the only one with the columns)")
    add("--decimal", choices=list(_DECIMAL_MARKS), help="the decimal mark, where it is ambiguous")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    drawing = parser.add_mutually_exclusive_group().add_argument
    drawing(
        "--plot", type=Path, metavar="FILE.png", help="default: beside --out, or else NAME-audit.png here"
    )
    drawing("--no-plot", action="store_true", help="draw nothing")
    parser.epilog = "Exit codes: 0 the audit ran, whether or not it found a flip; 2 it could not run."


def _names(text: str) -> list[str]:
    """Split a list of column names as a line of CSV, so that a name with a comma can be quoted."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not COL=VALUE")
    return column.strip(), value


@with_exit_codes
def run(args: Namespace) -> int:
    from bater.audit.table.account import as_json, as_text, is_own_result
    from bater.audit.table.figure import figure_png
    from bater.audit.table.flip import find_flips
    from bater.audit.table.question import Question, pose
    from bater.audit.table.reading import read_cells

    question = Question(**{field.name: getattr(args, field.name) for field in fields(Question)})
    if args.out is not None:
        _require_destination(args.out, ".json", args.table, is_own_result)
    plot = _plot_path(args)
    decimal = _DECIMAL_MARKS.get(args.decimal)
    cells = read_cells(args.table, question.columns, args.encoding, decimal, args.sheet)
    flips = find_flips(pose(question, cells))

    # Files first, so that a reader who closes the pipe early does not lose them.
    if args.out is not None:
        write_text(args.out, json.dumps(as_json(flips), indent=2, allow_nan=False) + "\n", private=True)
    if plot is not None:
        with replacing(plot, private=True) as partial:
            partial.write_bytes(figure_png(flips))
    print(as_text(flips), flush=True)
    if written := [str(path) for path in (args.out, plot) if path is not None]:
        print(printable(f"Wrote {' and '.join(written)}."), flush=True)
    return 0


def _plot_path(args: Namespace) -> Path | None:
    from bater.audit.table.figure import is_own_figure

    if args.no_plot:
        return None
    path = args.plot or (args.out.with_suffix(".png") if args.out else Path(f"{args.table.stem}-audit.png"))
    _require_destination(path, ".png", args.table, is_own_figure)
    return path


def _require_destination(path: Path, suffix: str, table: Path, is_own: Callable[[Path], bool]) -> None:
    require_results_file(path, [table], is_own, "--out" if suffix == ".json" else "--plot")
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} must end in {suffix}.")
