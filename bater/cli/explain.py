"""`bater explain`, which prints and draws why one image got its score."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bater.cli.scan import add_detector_arguments, folder_detector, with_exit_codes
from bater.core.errors import InputError
from bater.core.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE", help="an image file, or TABLE.parquet#ROW")
    add_detector_arguments(parser, exported=False)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.png", help="the picture to write")
    parser.add_argument(
        "--clean",
        type=Path,
        metavar="PATH",
        help="a folder or table of clean images to compare with (default: the calibration images)",
    )


@with_exit_codes
def run(args: Namespace) -> int:
    if args.out.suffix.lower() != ".png":
        raise InputError(f"--out must end in .png, and it is {args.out}.")
    if args.image.is_dir():
        raise InputError(f"{args.image} is a folder. Name one image in it.")
    from bater.core.outputs import require_results_file
    from bater.deploy.explaining import file_of, is_explanation, read_clean, read_one
    from bater.deploy.inputs import find_files
    from bater.models.witness import SECRET
    from bater.report.explanation import save_explanation

    require_results_file(
        args.out, find_files([file_of(args.image), *filter(None, [args.clean])]), is_explanation
    )
    detector = folder_detector(args, args.device)
    image, warning = read_one(args.image, detector)
    explanation = detector.explain(image, None if args.clean is None else read_clean(args.clean, detector))
    save_explanation(explanation, args.out)

    if warning:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if detector.description.randomisation and not os.environ.get(SECRET):
        print(
            f"warning: Without {SECRET}, the witness draws another view than in your scan.", file=sys.stderr
        )
    verdict = f"flagged by the alarm {explanation.reason}" if explanation.flagged else "not flagged"
    verdict += f", in frame {explanation.frame}" if explanation.frame >= 0 else ""
    lines = [
        f"{args.image}: {explanation.class_name}, {verdict} (p = {explanation.p_value:.2g})",
        f"{explanation.score:8.2f}  score, counted from {explanation.baseline:.2f}",
    ]
    for name, share in explanation.shares.items():
        band = explanation.clean_ranges.get(name)
        lines.append(
            f"{share:+8.2f}  {name}" + (" (clean: {:+.2f} to {:+.2f})".format(*band) if band else "")
        )
    if explanation.peak is not None:
        lines.append(
            "The evidence peaks at row {}, column {} of the network's input.".format(*explanation.peak)
        )
    if not explanation.clean_ranges:
        lines.append("This detector holds no clean ranges. Pass --clean, or recalibrate it, to get them.")
    print(*map(printable, [*lines, f"Saved to {args.out}."]), sep="\n", flush=True)
    return 0
