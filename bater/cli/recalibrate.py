"""`bater recalibrate`, which sets a detector's threshold on the user's own clean images."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bater.cli.scan import add_shared_arguments, named_detector, with_exit_codes
from bater.core.errors import InputError, listing
from bater.core.text import number, printable

# A broken table counts as one image. So up to this many inputs are read first, and the error then names
# the broken table and does not just say that there are too few images.
_FEW = 100


def add_arguments(parser: ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder or, for an export, .onnx file to save to; may be --detector, unless DVC writes that",
    )
    parser.add_argument(
        "--fpr", type=number, metavar="X", help="share of clean images to flag (default: the detector's own)"
    )
    parser.add_argument(
        "--known-clean",
        action="store_true",
        help="accept images that score as attacks do, because no attacker can reach their source",
    )


@with_exit_codes
def run(args: Namespace) -> int:
    from bater.core.outputs import require_outside_dvc_outputs, require_writable
    from bater.core.progress import counted
    from bater.deploy.inputs import count_pictures, describe_skipped, find_files
    from bater.deploy.recalibration import recalibrate
    from bater.deploy.stream import read_batches
    from bater.runtime.folder import require_replaceable
    from bater.settings import calibration_images_needed, require_resolvable
    from bater.workflow.loading import is_exported

    if exported := is_exported(args.detector):
        from bater.runtime.exported import require_export_target

        require_export_target(args.out)
    else:
        require_replaceable(args.out)
    require_writable(args.out)
    require_outside_dvc_outputs(args.out)
    if missing := [path for path in args.images if not path.exists()]:
        raise InputError(f"Nothing was written, because these do not exist: {listing(missing)}.")
    skipped: list[Path] = []
    total = count_pictures(args.images, skipped)
    if skipped:
        print(describe_skipped(skipped), file=sys.stderr)
    detector = named_detector(args, args.device)
    old = detector.calibration
    fpr = old.fpr if args.fpr is None else args.fpr
    if not 0 < fpr < 1 or _FEW < total < calibration_images_needed(fpr):
        require_resolvable(fpr, total, "--fpr")
    batches = counted(read_batches(find_files(args.images), detector), "recalibrate", total)
    warnings = recalibrate(detector, batches, total, fpr, args.known_clean)
    detector.save(args.out)

    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for name, calibration in (("old", old), ("new", detector.calibration)):
        flagged = calibration.flagged(detector.calibration.scores)
        print(
            f"{name}: threshold {calibration.threshold:.4g} for a rate of {calibration.fpr * 100:g}% "
            f"flags {flagged.sum():,} of {len(flagged):,} images ({flagged.mean():.1%})"
        )
    print(printable(f"Saved to {args.out}."))
    own = ["evaluate", "--clean", "PATH", "--attacked", "PATH"] if exported else ["verdict"]
    command = shlex.join(["bater", *own, "--detector", str(args.out)])
    print(
        printable(f"For this copy's own results, run{'' if exported else ' in its project'}: {command}"),
        flush=True,
    )
    return 0
