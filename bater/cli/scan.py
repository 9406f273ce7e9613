"""`bater scan`, and the arguments and exit codes that other commands share with it.

The library is imported late, so that a broken install cannot exit with EXIT_FLAGGED.
"""

import os
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bater.core.errors import InputError, is_out_of_memory
from bater.core.installed import remedy_for
from bater.core.text import printable

if TYPE_CHECKING:
    from bater.deploy.journal import Journal
    from bater.deploy.results import Rows
    from bater.detectors.detector import Detector
    from bater.runtime.guard import Guard

EXIT_CLEAN, EXIT_FLAGGED, EXIT_FAILED, EXIT_UNREADABLE = 0, 1, 2, 3


def add_arguments(parser: ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="a .csv or .parquet file to write (default: print the table)"
    )
    parser.add_argument(
        "--probabilities", action="store_true", help="add a column for each of the model's classes"
    )
    parser.add_argument(
        "--monitor",
        action="store_true",
        help="also watch the inputs, in order, for drift and near duplicates",
    )
    add_monitor_arguments(parser)
    parser.epilog = (
        "Exit codes: 0 all read and none flagged, 1 some flagged, 2 could not run, "
        "3 some input unreadable (whether or not others are flagged)."
    )


def add_shared_arguments(parser: ArgumentParser) -> None:
    """Add the arguments that `scan` and `recalibrate` have in common."""
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGES", help="image files, folders and Parquet files"
    )
    add_detector_arguments(parser)


def add_detector_arguments(parser: ArgumentParser, with_device: bool = True, exported: bool = True) -> None:
    """Add the arguments that say which detector to open, perhaps an `exported` one, and on which device."""
    parser.add_argument(
        "--detector",
        type=Path,
        default=Path("models/detector"),
        metavar="DIR",
        help=f"the detector's folder{', or an exported .onnx file' * exported} (default: %(default)s)",
    )
    parser.add_argument(
        "--network",
        metavar="FILE.py:FUNCTION",
        help="the function that builds the network, if it is a custom one",
    )
    if with_device:
        parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")


def named_detector(args: Namespace, device: str, threads: int = 0) -> "Guard":
    """Open the folder or the exported file that --detector names. `threads` limits those of each scan."""
    from bater.workflow.loading import is_exported, load_exported

    if is_exported(args.detector):
        return load_exported(args.detector, args.network, device, threads)
    detector = folder_detector(args, device)
    if threads:
        import torch

        torch.set_num_threads(threads)
    return detector


def folder_detector(args: Namespace, device: str) -> "Detector":
    """Open the folder that --detector names. Raise an InputError if its project changed after the fit."""
    from bater.workflow.loading import is_exported

    if is_exported(args.detector) and args.detector.is_file():
        raise InputError(f"This command needs the detector's folder, and {args.detector} is an export.")
    from bater.detectors.opening import open_detector
    from bater.workflow.staleness import require_fresh_detector

    require_fresh_detector(args.detector)
    return open_detector(args.detector, args.network, device)


def add_monitor_arguments(parser: ArgumentParser) -> None:
    """Add the monitor's setting that `scan` and `serve` have in common."""
    parser.add_argument(
        "--duplicate-distance",
        type=float,
        metavar="X",
        help="the share of bits in which near duplicates' hashes differ (default: 0.25; grey: 0.1)",
    )


def with_exit_codes(command: Callable[[Namespace], int]) -> Callable[[Namespace], int]:
    """Wrap a command so that any failure returns EXIT_FAILED. Python's own code, 1, would mean "flagged"."""

    def guarded(args: Namespace) -> int:
        try:
            return command(args)
        except BrokenPipeError:
            _abandon_output()
        except (InputError, OSError) as error:
            _complain(f"error: {error}")
        except (Exception, SystemExit) as error:  # the user's network file may call sys.exit
            if remedy := remedy_for(error):
                _complain(f"error: {remedy}")
            elif is_out_of_memory(error):
                _complain("error: the GPU is out of memory. Free some of it, or pass --device cpu.")
            else:
                _complain(f"{traceback.format_exc()}error: stopped by the unexpected failure above.")
        return EXIT_FAILED

    return guarded


def _complain(message: str) -> None:
    try:
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
    except OSError:
        _abandon_output()


def _abandon_output() -> None:
    """Point standard output and error at the null device if their pipes are closed."""
    # Python flushes these once more as it exits, and would report the closed pipe then.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError), Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


@with_exit_codes
def run(args: Namespace) -> int:
    from bater.core.outputs import require_results_file
    from bater.core.progress import progress_bar
    from bater.core.storage import replacing
    from bater.deploy.inputs import count_pictures, describe_skipped, find_files, is_results
    from bater.deploy.journal import journal_for
    from bater.deploy.results import print_table, writer_for
    from bater.deploy.stream import Tally, scan_files

    if args.duplicate_distance is not None and not args.monitor:
        raise InputError("--duplicate-distance is a setting of the monitor. Add --monitor.")
    if args.out is not None:
        write = writer_for(args.out)
        require_results_file(args.out, find_files(args.images), is_results)
    skipped: list[Path] = []
    total = count_pictures(args.images, skipped)
    detector = named_detector(args, args.device)
    tally, monitor, table = Tally(), None, sys.stdout
    if args.monitor:
        from bater.deploy.monitor import Monitor

        monitor = Monitor(detector, distance=args.duplicate_distance)

    def results(journal: "Journal | None" = None) -> Generator["Rows", None, None]:
        shares_screen = args.out is None and table.isatty()
        with progress_bar("scan", total) as bar:
            for rows in scan_files(detector, find_files(args.images), monitor, args.probabilities, journal):
                tally.add(rows)
                if shares_screen:
                    bar.clear()
                yield rows
                bar.update(len(rows))
        if not tally.scanned and not tally.unreadable.count:
            raise InputError("The images were removed before they could be scanned.")

    if args.out is None:
        # Ray prints its notices, such as that of a dead host, to standard output.
        with redirect_stdout(sys.stderr), closing(results()) as pieces:
            print_table(table, pieces)
    else:
        key = repr(
            (detector.description, detector.calibration.scores.tobytes(), detector.fpr, args.probabilities)
        )
        # A monitor must see every image, so its scan starts over.
        with (
            nullcontext() if args.monitor else journal_for(args.out, key) as journal,
            replacing(args.out, private=True) as partial,
            closing(results(journal)) as pieces,
        ):
            write(partial, pieces)
        if journal and journal.resumed:
            print(f"{journal.resumed:,} results are from a scan that was cut short.", file=sys.stderr)
        if tally.unreadable.count:
            print(f"unreadable:\n{tally.unreadable}", file=sys.stderr)
    if skipped:
        print(describe_skipped(skipped), file=sys.stderr)
    if tally.warned:
        print(f"warning: see the column `warning`. Images with an entry: {tally.warned:,}.", file=sys.stderr)
    if monitor is not None:
        drift = f"drift at image {monitor.first_drift:,}" if monitor.first_drift else "no drift"
        print(f"monitor: {drift}. Near duplicates: {monitor.near_duplicates:,}.", file=sys.stderr)
    share = f" ({tally.flagged / tally.scanned:.1%})" if tally.scanned else ""
    print(
        f"{tally.scanned:,} scanned, {tally.flagged:,} flagged{share}, "
        f"{tally.unreadable.count:,} unreadable, {len(skipped):,} skipped. "
        f"The false-alarm rate is set to {detector.fpr * 100:g}%.",
        file=sys.stderr,
    )
    return EXIT_UNREADABLE if tally.unreadable.count else EXIT_FLAGGED if tally.flagged else EXIT_CLEAN
