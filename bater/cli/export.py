"""`bater export`, which writes a detector as one ONNX file."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from bater.cli.scan import add_detector_arguments, named_detector, with_exit_codes
from bater.core.errors import InputError, listing
from bater.core.text import printable

_EXTRA = ("onnx", "onnx_ir", "onnxruntime", "onnxscript")


def add_arguments(parser: ArgumentParser) -> None:
    add_detector_arguments(parser, with_device=False)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx", help="the file to write")


@with_exit_codes
def run(args: Namespace) -> int:
    if args.out.suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, and it is {args.out}.")
    if missing := [module for module in _EXTRA if find_spec(module) is None]:
        raise InputError(
            f"The export needs {listing(missing)}. Install the extra: pip install 'bater[export]'"
        )
    from bater.core.outputs import require_results_file
    from bater.detectors.export.write import export_detector, is_export

    require_results_file(args.out, [], is_export)
    agreement = export_detector(detector := named_detector(args, "cpu"), args.out)
    if detector.description.regression.scaling:
        print(
            "The file takes resized pixels, so it lacks the alarm for scaling attacks. `bater serve` has it."
        )
    print(printable(f"Saved to {args.out} ({args.out.stat().st_size / 1e6:,.1f} MB)."))
    print(
        f"Under ONNX Runtime it gives the library's verdicts on {agreement.images} synthetic images, with "
        f"scores within {agreement.score_gap:.1g}.",
        flush=True,
    )
    return 0
